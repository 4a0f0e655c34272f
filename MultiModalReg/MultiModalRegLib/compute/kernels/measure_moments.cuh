// Measures that follow from sums over the pairs of intensities, which count here from -1/2 to 1/2.
// The derivative with respect to one sample's target intensity is a look-up plus a multiple of each intensity.

constexpr int SQUARED_DIFFERENCE = 1;
constexpr int ABSOLUTE_DIFFERENCE = 2;
constexpr int CORRELATION = 3;
constexpr int CORRELATION_RATIO = 4;  // the share of the target's variance that the source's bin explains

// A chunk's tally: MOMENTS floats, then for each bin of the source its count and its sum of target intensities.
constexpr int MOMENTS = 8;
constexpr int MOMENT_WORDS = MOMENTS + 2 * MAX_BINS;
// A sample's cell is its bin plus one, and above MAX_CELLS its target intensity in steps of 1 / FINE_STEPS.
constexpr int FINE_STEPS = 16;
// After the bins, the table of slopes holds the two multiples, and a factor from outer products to curvature.
constexpr int PER_SOURCE = MAX_BINS + 1, PER_TARGET = MAX_BINS + 2, STIFFENING = MAX_BINS + 3;

template <class T> INLINE T centred(T intensity) { return intensity * (1.f / BRIGHTEST) - 0.5f; }

// Adds the valid pairs to the sums, and returns their cells. The others get cell 0.
INLINE Int sum_pair(int kind, Real (&sums)[MOMENTS], int* tally, Real source, Real target, Mask valid) {
    const Real u = where(valid, centred(source)), v = where(valid, centred(target));
    const Real terms[MOMENTS] = {where(valid, splat(1.f)), u, v, u * u, v * v, u * v, (u - v) * (u - v),
                                 magnitude(u - v)};
    UNROLL for (int n = 0; n < MOMENTS; ++n) sums[n] += terms[n];
    const Int fine = valid ? to_int(target * (float)FINE_STEPS + 0.5f) : splat(0);
    Int bin = splat(0);
    if (kind == ABSOLUTE_DIFFERENCE) bin = v > u ? splat(2) : v < u ? splat(0) : splat(1);
    if (kind == CORRELATION_RATIO) {
        bin = to_int(clamped((u + 0.5f) * (float)MAX_BINS, 0, MAX_BINS - 1));
        team_count(tally + MOMENTS, bin, valid ? splat(1) : splat(0));
        team_count(tally + MOMENTS + MAX_BINS, bin, fine);
    }
    return valid ? fine * MAX_CELLS + bin + 1 : splat(0);
}

INLINE Real moment_slope(const float* slopes, Int cell, Real source) {
    const Real target = to_real(cell / MAX_CELLS) * (1.f / FINE_STEPS);
    return gather(slopes, cell & (MAX_CELLS - 1)) + slopes[PER_SOURCE] * centred(source) +
           slopes[PER_TARGET] * centred(target);
}

// From the tallies of `chunks` chunks: the measure, the number of pairs and the slopes, which may be `tallies`.
OUTLINED void moment_slopes(int kind, const int* tallies, int chunks, float* room, float* slopes, float& value,
                            float& pairs) {
    FOR_EACH(word, MOMENT_WORDS) {
        double sum = 0;
        for (int chunk = 0; chunk < chunks; ++chunk) {
            const int* at = tallies + chunk * MAX_CELLS + word;
            sum += word < MOMENTS ? (double)*(const float*)at : (double)*at;
        }
        room[word] = sum;
    }
    team_sync();
    if (IS_LEADER) {
        const float count = greater(room[0], 1.f), unit = 1 / (count * BRIGHTEST), u = room[1] / count,
                    v = room[2] / count;
        const float uu = greater(room[3] / count - u * u, 1e-7f), vv = greater(room[4] / count - v * v, 1e-7f);
        for (int n = 0; n <= STIFFENING; ++n) slopes[n] = 0;
        float unexplained;
        if (kind == SQUARED_DIFFERENCE) {
            value = -(unexplained = room[6] / count);
            slopes[PER_SOURCE] = 2 * unit, slopes[PER_TARGET] = -2 * unit;
        } else if (kind == ABSOLUTE_DIFFERENCE) {
            value = -(unexplained = room[7] / count);
            slopes[1] = unit, slopes[3] = -unit;
        } else if (kind == CORRELATION) {
            const float norm = 1 / square_root(uu * vv);
            value = (room[5] / count - u * v) * norm;
            unexplained = (1 - value * value) / 2;
            slopes[PER_SOURCE] = unit * norm, slopes[PER_TARGET] = -unit * value / vv;
            slopes[1] = -slopes[PER_SOURCE] * u - slopes[PER_TARGET] * v;
        } else {
            float explained = 0;
            for (int bin = 0; bin < MAX_BINS; ++bin) {
                const float members = room[MOMENTS + bin];
                const float offset = centred(room[MOMENTS + MAX_BINS + bin] / (FINE_STEPS * greater(members, 1.f))) - v;
                explained += members * offset * offset;
                slopes[1 + bin] = offset;
            }
            value = explained / (count * vv);
            unexplained = 1 - value;
            for (int bin = 0; bin < MAX_BINS; ++bin) slopes[1 + bin] = 2 * unit / vv * (slopes[1 + bin] + value * v);
            slopes[PER_TARGET] = -2 * unit / vv * value;
        }
        // Having no overlap must not look like having no difference.
        if (kind <= ABSOLUTE_DIFFERENCE && room[0] == 0) value = -1;
        slopes[STIFFENING] = 1 / greater(unexplained, 1e-6f);
        pairs = room[0];
    }
    team_sync();
}

OUTLINED void sum_chunk(int kind, const Samples samples, int chunk, const Level& target, const float* pose, int* tally,
                        Trace& trace) {
    FOR_EACH(word, MOMENT_WORDS) tally[word] = 0;
    team_sync();
    Real sums[MOMENTS] = {};
    trace_chunk(samples, chunk, target, pose, trace,
                [&](Real own, Real value, Mask valid) { return sum_pair(kind, sums, tally, own, value, valid); });
    team_sums(sums, (float*)tally);
}

constexpr int GLOBAL_MOMENTS = 2;

// Its one setting is SQUARED_DIFFERENCE or another of the kinds above.
template <> struct Measure<GLOBAL_MOMENTS> : KnownMeasure {
    struct Slopes {
        MEMBER Real of(const float* slopes, Int cell, const float* own) {
            return moment_slope(slopes, cell, load(own));
        }
        MEMBER float stiffening(const float* slopes) { return slopes[STIFFENING]; }
    };
    MEMBER int words(const float*) { return MOMENT_WORDS; }

    MEMBER void tally(const float* settings, const Samples samples, int chunk, const Level* targets, const float* pose,
                      int* tally, Trace& trace) {
        sum_chunk((int)settings[0], samples, chunk, *targets, pose, tally, trace);
    }

    MEMBER void total(const float* settings, const int* tallies, int chunks, float* room, float* slopes, float& value,
                      float& pairs) {
        moment_slopes((int)settings[0], tallies, chunks, room, slopes, value, pairs);
    }
};
