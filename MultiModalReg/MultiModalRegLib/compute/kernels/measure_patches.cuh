// Local correlation: the share of a patch's variance that a linear fit to the target explains. With the target's
// intensity as the only channel it is the squared correlation; with its gradient magnitude as a second channel it
// is LC2.

struct Local {
    int channels;  // consecutive levels on one grid
    float noise;   // variation below this is not structure
    int sign;      // 1 or -1 if the intensities must rise together or oppositely; 0 leaves it to each patch
};

struct Fit {
    Real weight;  // depends on the source alone, and is 0 for a patch that mostly misses the target
    Real share;
    Real pairs;
    Real stiffness;  // the curvature of weight * share is about this times the sum of the slopes' outer products
};

// The least-squares gains of the channels, from their sums of products with the source and with each other.
template <int CHANNELS>
INLINE void fit_gains(const Local& local, const Real (&shared)[2], const Real (&squares)[2], Real crossed,
                      Real (&gains)[2]) {
    const Real lean = crossed / squares[0];
    gains[1] = Real{};
    // An interface can only add to an echo, and a fit with less freedom finds fewer chance matches.
    if (CHANNELS == 2) gains[1] = greater((shared[1] - lean * shared[0]) / (squares[1] - lean * crossed), Real{});
    gains[0] = shared[0] / squares[0] - lean * gains[1];
    if (local.sign) {
        const Mask wrong = gains[0] * (float)local.sign < 0.f;
        gains[0] = wrong ? Real{} : gains[0];
        gains[1] = wrong ? greater(shared[1] / squares[1], Real{}) : gains[1];
    }
}

// `place(member, ijk)` gives a sample's position in the target and returns its own intensity. `use(member, pull,
// slope)` then gets the fit's slope along i, j and k there; the derivative of weight * share is `pull` times that.
template <int CHANNELS, class Place, class Use>
INLINE Fit fit_patch(const Local local, const Level* targets, Place place, Use use) {
    Real own[PATCH], values[CHANNELS][PATCH], slopes[CHANNELS][PATCH][3], count = {}, means[CHANNELS + 1] = {};
    Level level = targets[0];
    for (int m = 0; m < PATCH; ++m) {
        Real ijk[3];
        const Real intensity = place(m, ijk);
        Mask valid = intensity >= 0.f;
        UNROLL for (int c = 0; c < CHANNELS; ++c) {
            level.voxels = targets[c].voxels;
            const Reading reading = trilinear(level, ijk);
            valid = valid & reading.valid;
            values[c][m] = reading.value;
            means[c] += where(valid, reading.value);
            UNROLL for (int axis = 0; axis < 3; ++axis) slopes[c][m][axis] = reading.slope[axis];
        }
        own[m] = valid ? intensity : splat(-1.f);
        means[CHANNELS] += where(valid, intensity);
        count += where(valid, splat(1.f));
    }
    UNROLL for (int c = 0; c <= CHANNELS; ++c) means[c] /= greater(count, splat(1.f));
    const Real floor = splat(PATCH * local.noise * local.noise);
    Real spread = {}, squares[2] = {floor, floor}, crossed = {}, shared[2] = {};
    for (int m = 0; m < PATCH; ++m) {
        const Real u = where(own[m] >= 0.f, own[m] - means[CHANNELS]);
        spread += u * u;
        UNROLL for (int c = 0; c < CHANNELS; ++c) {
            const Real x = values[c][m] = where(own[m] >= 0.f, values[c][m] - means[c]);
            squares[c] += x * x;
            shared[c] += u * x;
        }
        if (CHANNELS == 2) crossed += values[0][m] * values[CHANNELS - 1][m];
    }
    Real gains[2];
    fit_gains<CHANNELS>(local, shared, squares, crossed, gains);
    const Real per_spread = 1.f / (spread + floor);
    Fit fit;
    fit.weight = where(count > PATCH / 2.f, spread * per_spread);
    fit.share = (gains[0] * shared[0] + gains[1] * shared[1]) * per_spread;
    fit.pairs = count;
    fit.stiffness = 2.f * fit.weight * per_spread;
    for (int m = 0; m < PATCH; ++m) {
        Real miss = own[m] - means[CHANNELS], slope[3] = {};
        UNROLL for (int c = 0; c < CHANNELS; ++c) {
            miss -= gains[c] * values[c][m];
            UNROLL for (int axis = 0; axis < 3; ++axis)
                slope[axis] += where(own[m] >= 0.f, gains[c] * slopes[c][m][axis]);
        }
        use(m, fit.stiffness * miss, slope);
    }
    return fit;
}

// Every sample is in cell 1, and `totals` gets the weighted shares, the weights and the pairs.
template <int CHANNELS>
OUTLINED void fit_chunk(const Local local, const Samples samples, int chunk, const Level* targets, const float* pose,
                        float* totals, Trace& trace) {
    float to_ijk[12];
    compose(targets->frame_to_ijk, pose, to_ijk);
    const int patches = lesser(CHUNK, samples.count - chunk * CHUNK) / PATCH;
    Real sums[3] = {};
    FOR_ITEMS(patch, patches) {
        const auto place = [&](int member, Real(&ijk)[3]) {
            const float* at = samples.planes + chunk * CHUNK + member * patches + patch;
            map_point(to_ijk, {load(at), load(at + samples.count), load(at + 2 * samples.count)}, ijk);
            return load(at + 3 * samples.count);
        };
        const Fit fit = fit_patch<CHANNELS>(local, targets, place, [&](int member, Real pull, const Real(&slope)[3]) {
            store(trace.cells + member * patches + patch, splat(1));
            UNROLL for (int axis = 0; axis < 3; ++axis)
                store(trace.slopes[axis] + member * patches + patch, pull * slope[axis]);
        });
        sums[0] += fit.weight * fit.share;
        sums[1] += fit.weight;
        sums[2] += fit.pairs;
    }
    team_sums(sums, totals);
}

constexpr int LOCAL_CORRELATION = 1;

template <> struct Measure<LOCAL_CORRELATION> : KnownMeasure {
    using Slopes = SlopeOfCell;
    MEMBER int words(const float*) { return 3; }

    MEMBER void tally(const float* settings, const Samples samples, int chunk, const Level* targets, const float* pose,
                      int* tally, Trace& trace) {
        const Local local = {(int)settings[0], settings[1], (int)settings[2]};
        if (local.channels == 1) fit_chunk<1>(local, samples, chunk, targets, pose, (float*)tally, trace);
        else fit_chunk<2>(local, samples, chunk, targets, pose, (float*)tally, trace);
    }

    MEMBER void total(const float*, const int* tallies, int chunks, float* room, float* slopes, float& value,
                      float& pairs) {
        FOR_EACH(n, 3) {
            room[n] = 0;
            for (int chunk = 0; chunk < chunks; ++chunk) room[n] += ((const float*)tallies)[chunk * MAX_CELLS + n];
        }
        team_sync();
        if (IS_LEADER) {
            slopes[1] = 1 / greater(room[1], 1e-6f);
            value = room[0] * slopes[1];
            pairs = room[2];
        }
        team_sync();
    }
};
