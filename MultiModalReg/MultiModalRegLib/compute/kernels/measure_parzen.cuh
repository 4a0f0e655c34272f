// Parzen mutual information in linear time. Samples are binned, the joint histogram is smoothed with the window,
// and the derivative with respect to one sample's target intensity is a look-up in a table of slopes.

struct Parzen {
    int bins;        // 8, 16 or 32; the first and last stay empty, for the window to spread into
    float window;    // the weight of each neighbouring bin
    int normalised;  // (H(source) + H(target)) / H(both) in place of H(source) + H(target) - H(both)
};

// A cell holds a chunk's count of samples above COUNT_SHIFT and, below it, how far they lie toward the next target
// bin. So linear binning costs one addition, and in integers the order of the additions does not matter.
constexpr int COUNT_SHIFT = 20;
constexpr int SHARE_STEPS = 256;

INLINE float bins_per_intensity(const Parzen& parzen) { return (parzen.bins - 3) / (BRIGHTEST + 1.f); }

// Counts the valid pairs, and returns their cells. The others get cell 0, whose slope is zero.
INLINE Int count_pair(const Parzen& parzen, int* counts, Real source, Real target, Mask valid) {
    const Real place = target * bins_per_intensity(parzen) + 1.f;
    const Int bin = to_int(place);
    const Int cell = valid ? to_int(source * bins_per_intensity(parzen) + 1.5f) * parzen.bins + bin : splat(0);
    const Int share = to_int((place - to_real(bin)) * (float)SHARE_STEPS + 0.5f);
    team_count(counts, cell, valid ? share + (1 << COUNT_SHIFT) : splat(0));
    return cell;
}

struct ParzenRoom {
    float first[MAX_CELLS + 2 * MAX_BINS];
    float second[MAX_CELLS + 2 * MAX_BINS];
    float target_logs[MAX_BINS];
    float sums[4];
};

INLINE void smooth_cells(const Parzen& parzen, const float* from, int stride, float* to) {
    FOR_ITEMS(c, parzen.bins * parzen.bins) {
        const Real sides = load(from + c - stride) + load(from + c + stride);
        store(to + c, parzen.window * sides + (1 - 2 * parzen.window) * load(from + c));
    }
    team_sync();
}

// From the counts of `chunks` chunks: the measure, the number of pairs, and for each cell the measure's derivative
// with respect to the target intensity of one sample in it. `slopes` may be `counts`.
OUTLINED void parzen_slopes(const Parzen parzen, const int* counts, int chunks, ParzenRoom& room, float* slopes,
                            float& value, float& pairs) {
    const int bins = parzen.bins, cells = bins * bins;
    float *joint = room.first + MAX_BINS, *other = room.second + MAX_BINS;
    FOR_EACH(n, bins) joint[-1 - n] = other[-1 - n] = joint[cells + n] = other[cells + n] = 0;
    Real total[1] = {};
    FOR_ITEMS(c, cells) {
        Int count = splat(0), share = splat(0);
        for (int chunk = 0; chunk < chunks; ++chunk) {
            const Int packed = load(counts + chunk * MAX_CELLS + c);
            count += packed >> COUNT_SHIFT & 0xfff;
            share += packed & ((1 << COUNT_SHIFT) - 1);
        }
        store(joint + c, to_real(count * SHARE_STEPS - share));
        store(other + c, to_real(share));
        total[0] += to_real(count);
    }
    team_sums(total, room.sums + 3);
    const float samples = greater(room.sums[3], 1.f);
    FOR_ITEMS(c, cells) store(joint + c, (load(joint + c) + load(other + c - 1)) * (1 / (samples * SHARE_STEPS)));
    team_sync();
    smooth_cells(parzen, joint, 1, other);
    smooth_cells(parzen, other, bins, joint);

    const float floor = 1e-3f / samples;  // keeps the logarithm of an empty cell finite
    Real entropies[3] = {};               // source, target, both
    FOR_ITEMS(b, bins) {
        Real source = {}, target = {};
        for (int t = 0; t < bins; ++t) {
            source += gather(joint, items(b) * bins + ((items(b) + t) & (bins - 1)));
            target += load(joint + t * bins + b);
        }
        const Real target_log = logarithm(target + floor);
        store(room.target_logs + b, target_log);
        entropies[0] -= source * logarithm(source + floor);
        entropies[1] -= target * target_log;
    }
    FOR_ITEMS(c, cells) {
        const Real log = logarithm(load(joint + c) + floor);
        store(other + c, log);
        entropies[2] -= load(joint + c) * log;
    }
    team_sums(entropies, room.sums);
    const float apart = room.sums[0] + room.sums[1], both = greater(room.sums[2], 1e-6f);
    const float ratio = parzen.normalised ? apart / both : 1;
    const float gain = bins_per_intensity(parzen) / (parzen.normalised ? samples * both : samples);
    FOR_ITEMS(c, cells) store(other + c, gain * (ratio * load(other + c) - load(room.target_logs + (c & (bins - 1)))));
    team_sync();
    smooth_cells(parzen, other, 1, joint);
    smooth_cells(parzen, joint, bins, other);
    FOR_ITEMS(c, cells) store(slopes + c, where(items(c) > 0, load(other + c + 1) - load(other + c)));
    if (IS_LEADER) {
        value = parzen.normalised ? greater(ratio, 1.f) : apart - room.sums[2];
        pairs = room.sums[3];
    }
    team_sync();
}

OUTLINED void count_chunk(const Parzen parzen, const Samples samples, int chunk, const Level& target, const float* pose,
                          int* counts, Trace& trace) {
    FOR_ITEMS(c, parzen.bins * parzen.bins) store(counts + c, splat(0));
    team_sync();
    trace_chunk(samples, chunk, target, pose, trace,
                [&](Real own, Real value, Mask valid) { return count_pair(parzen, counts, own, value, valid); });
}

constexpr int PARZEN = 0;

template <> struct Measure<PARZEN> : KnownMeasure {
    using Slopes = SlopeOfCell;
    MEMBER Parzen parzen(const float* settings) { return {(int)settings[0], settings[1], (int)settings[2]}; }
    MEMBER int words(const float* settings) { return parzen(settings).bins * parzen(settings).bins; }

    MEMBER void tally(const float* settings, const Samples samples, int chunk, const Level* targets, const float* pose,
                      int* tally, Trace& trace) {
        count_chunk(parzen(settings), samples, chunk, *targets, pose, tally, trace);
    }

    MEMBER void total(const float* settings, const int* tallies, int chunks, float* room, float* slopes, float& value,
                      float& pairs) {
        static_assert(sizeof(ParzenRoom) <= ROOM_WORDS * sizeof(float));
        parzen_slopes(parzen(settings), tallies, chunks, *(ParzenRoom*)room, slopes, value, pairs);
    }
};
