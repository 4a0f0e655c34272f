// Squared differences that leave each patch its own gain, blur and variance. Intensities count here from 0 to 1.
// A chunk's tally is the sum over its pairs of their patch's log variance, and their number. All are in cell 1.

constexpr int LOCAL_GAIN = 3;

// `targets` are a level and a more blurred one on its grid. Where the level is about as dark as `dark`, a patch says
// little of its gain, which is drawn to one. No patch counts as fitting better than `noise`.
OUTLINED void fit_gains(float dark, float noise, const Samples samples, int chunk, const Level* targets,
                        const float* pose, float* totals, Trace& trace) {
    const Level level = targets[0], blurred = targets[1];
    float to_ijk[12];
    compose(level.frame_to_ijk, pose, to_ijk);
    const int patches = lesser(CHUNK, samples.count - chunk * CHUNK) / PATCH;
    const float gain_prior = PATCH * dark * dark, blur_prior = PATCH * noise * noise;
    const float unit = 1.f / BRIGHTEST;
    Real sums[2] = {};
    FOR_ITEMS(patch, patches) {
        // The source's excess over the level is fitted by two terms: the level, and what blurring adds to it.
        Real excess[PATCH], terms[2][PATCH], count = {};
        Real squares[2] = {splat(gain_prior), splat(blur_prior)}, crossed = {}, shared[2] = {};
        for (int member = 0; member < PATCH; ++member) {
            const int item = member * patches + patch;
            const float* at = samples.planes + chunk * CHUNK + item;
            Real ijk[3];
            map_point(to_ijk, {load(at), load(at + samples.count), load(at + 2 * samples.count)}, ijk);
            const Reading reading = trilinear(level, ijk), softer = trilinear(blurred, ijk);
            const Real own = load(at + 3 * samples.count);
            const Mask valid = reading.valid & softer.valid & (own >= 0.f);
            excess[member] = where(valid, unit * (own - reading.value));
            terms[0][member] = where(valid, unit * reading.value);
            terms[1][member] = where(valid, unit * (softer.value - reading.value));
            UNROLL for (int n = 0; n < 2; ++n) {
                squares[n] += terms[n][member] * terms[n][member];
                shared[n] += terms[n][member] * excess[member];
            }
            crossed += terms[0][member] * terms[1][member];
            count += where(valid, splat(1.f));
            UNROLL for (int axis = 0; axis < 3; ++axis)
                store(trace.slopes[axis] + item, where(valid, reading.slope[axis]));
        }
        const Real lean = crossed / squares[1];
        const Real gain = (shared[0] - lean * shared[1]) / (squares[0] - lean * crossed);
        const Real blur = (shared[1] - gain * crossed) / squares[1];
        Real misses = gain_prior * gain * gain + blur_prior * blur * blur;
        for (int member = 0; member < PATCH; ++member) {
            excess[member] -= gain * terms[0][member] + blur * terms[1][member];
            misses += excess[member] * excess[member];
        }
        const Real variance = misses / greater(count, splat(1.f)) + noise * noise, pull = (1.f + gain) / variance;
        sums[0] += count * logarithm(variance);
        sums[1] += count;
        // The derivative leaves out the slope of the blur's term, which is small.
        for (int member = 0; member < PATCH; ++member) {
            const int item = member * patches + patch;
            store(trace.cells + item, splat(1));
            UNROLL for (int axis = 0; axis < 3; ++axis)
                store(trace.slopes[axis] + item, pull * excess[member] * load(trace.slopes[axis] + item));
        }
    }
    team_sums(sums, totals);
}

template <> struct Measure<LOCAL_GAIN> : KnownMeasure {
    using Slopes = SlopeOfCell;
    MEMBER int words(const float*) { return 2; }

    MEMBER void tally(const float* settings, const Samples samples, int chunk, const Level* targets, const float* pose,
                      int* tally, Trace& trace) {
        fit_gains(settings[0], settings[1], samples, chunk, targets, pose, (float*)tally, trace);
    }

    MEMBER void total(const float*, const int* tallies, int chunks, float* room, float* slopes, float& value,
                      float& pairs) {
        FOR_EACH(n, 2) {
            room[n] = 0;
            for (int chunk = 0; chunk < chunks; ++chunk) room[n] += ((const float*)tallies)[chunk * MAX_CELLS + n];
        }
        team_sync();
        if (IS_LEADER) {
            pairs = room[1];
            value = -room[0] / greater(pairs, 1.f);
            slopes[1] = 2 / (greater(pairs, 1.f) * BRIGHTEST);
        }
        team_sync();
    }
};
