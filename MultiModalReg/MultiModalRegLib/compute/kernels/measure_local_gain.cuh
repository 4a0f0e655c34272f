// Squared differences that leave each patch its own gain. Intensities count here from 0 to 1.
// A chunk's tally is its sum of squares and its number of pairs. Every sample is in cell 1.

constexpr int LOCAL_GAIN = 3;

// Where the target is about as dark as `dark`, a patch says little of its gain, which is drawn to one.
OUTLINED void fit_gains(float dark, const Samples samples, int chunk, const Level& target, const float* pose,
                        float* totals, Trace& trace) {
    const Level level = target;
    float to_ijk[12];
    compose(level.frame_to_ijk, pose, to_ijk);
    const int patches = lesser(CHUNK, samples.count - chunk * CHUNK) / PATCH;
    const float prior = PATCH * dark * dark;
    Real sums[2] = {};
    FOR_ITEMS(patch, patches) {
        Real own[PATCH], values[PATCH], shared = splat(prior), squares = splat(prior);
        for (int member = 0; member < PATCH; ++member) {
            const int item = member * patches + patch;
            const float* at = samples.planes + chunk * CHUNK + item;
            Real ijk[3];
            map_point(to_ijk, {load(at), load(at + samples.count), load(at + 2 * samples.count)}, ijk);
            const Reading reading = trilinear(level, ijk);
            const Real intensity = load(at + 3 * samples.count);
            const Mask valid = reading.valid & (intensity >= 0.f);
            own[member] = where(valid, intensity * (1.f / BRIGHTEST));
            values[member] = where(valid, reading.value * (1.f / BRIGHTEST));
            shared += own[member] * values[member];
            squares += values[member] * values[member];
            sums[1] += where(valid, splat(1.f));
            UNROLL for (int axis = 0; axis < 3; ++axis) store(trace.slopes[axis] + item, reading.slope[axis]);
        }
        const Real gain = shared / squares;
        sums[0] += prior * (gain - 1.f) * (gain - 1.f);
        for (int member = 0; member < PATCH; ++member) {
            const int item = member * patches + patch;
            const Real miss = own[member] - gain * values[member];
            sums[0] += miss * miss;
            store(trace.cells + item, splat(1));
            UNROLL for (int axis = 0; axis < 3; ++axis)
                store(trace.slopes[axis] + item, gain * miss * load(trace.slopes[axis] + item));
        }
    }
    team_sums(sums, totals);
}

template <> struct Measure<LOCAL_GAIN> : KnownMeasure {
    struct Slopes : SlopeOfCell {
        MEMBER float stiffening(const float* slopes) { return slopes[2]; }
    };
    MEMBER int words(const float*) { return 2; }

    MEMBER void tally(const float* settings, const Samples samples, int chunk, const Level* targets, const float* pose,
                      int* tally, Trace& trace) {
        fit_gains(settings[0], samples, chunk, *targets, pose, (float*)tally, trace);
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
            value = pairs ? -room[0] / pairs : -1;
            slopes[1] = 2 / (greater(pairs, 1.f) * BRIGHTEST);
            slopes[2] = 1 / greater(-value, 1e-9f);
        }
        team_sync();
    }
};
