// From stored voxels to pyramid levels.

// A coarse voxel is present if this share of its weight is. Under a half, because interpolation needs eight of them.
constexpr float PRESENT_SHARE = 0.4f;
constexpr int CURVE_KNOTS = 4096;

struct Ingest {
    Stored source;
    int origin[3];  // of the first block
    int block[3];
    float padding;       // NaN for none
    const float* curve;  // CURVE_KNOTS + 1 scaled intensities
    const float* spans;  // for each frame: the voxel value of the first knot, and the knots for each unit
    int frame_slices;    // of the output; frames follow each other along k
    Stored mask;  // bytes; null for none
    float ijk_to_mask[12];
    int blank;  // whether what lies outside the mask is the darkest value rather than missing
    short* out;
    int size[3];
};

// The sum and the count of the measured voxels in each lane's block. `read` takes one voxel of every block.
template <class T, class Read>
INLINE void sum_blocks(const Ingest& args, const T* corner, Real& sum, Real& count, Read read) {
    const int* stored = args.source.size;
    const int blocks = args.block[0] * args.block[1] * args.block[2];
    for (int n = 0, di = 0, dj = 0; n < blocks; ++n) {
        const Real value = read(corner++);
        const Mask present = (value - value == 0.f) & (value != args.padding);
        sum += where(present, value);
        count += where(present, splat(1.f));
        if (++di < args.block[0]) continue;
        di = 0, corner += stored[0] - args.block[0];
        if (++dj == args.block[1]) dj = 0, corner += (int64)stored[0] * (stored[1] - args.block[1]);
    }
}

// Averages blocks of stored voxels, leaves out what is missing or masked, and scales the intensities.
KERNEL(ingest, Ingest) {
    const int* stored = args.source.size;
    const int length = args.size[0];
    const float enough = PRESENT_SHARE * (args.block[0] * args.block[1] * args.block[2]);
    int known = -1, j, k;
    int64 line;
    float low, gain;
    for_run(team, length, args.size[1] * args.size[2], [&](int row, int column) {
        if (row != known) {
            known = row, j = row % args.size[1], k = row / args.size[1];
            low = args.spans[k / args.frame_slices * 2], gain = args.spans[k / args.frame_slices * 2 + 1];
            const int64 slice = args.origin[2] + k * args.block[2];
            line = (slice * stored[1] + args.origin[1] + j * args.block[1]) * stored[0] + args.origin[0];
        }
        const Int i = lesser(items(column), splat(length - 1));
        Real sum = {}, count = {};
        with_type(args.source, [&](auto* voxels) {
            if (LANES > 1 && args.block[0] == 1 && column + LANES <= length)
                sum_blocks(args, voxels + line + column, sum, count, [](auto* at) { return gather(at, items(0)); });
            else sum_blocks(args, voxels + line, sum, count, [&](auto* at) { return gather(at, i * args.block[0]); });
        });
        const Mask inside = in_mask(args.mask, args.ijk_to_mask, i, j, k);
        const Mask present = (count >= enough) & (inside | (splat(args.blank) != 0));
        const Real place = where(inside, clamped((sum / count - low) * gain, 0, CURVE_KNOTS));
        const Int knot = lesser(to_int(place), splat(CURVE_KNOTS - 1));
        const Real scaled = mix(gather(args.curve, knot), gather(args.curve + 1, knot), place - to_real(knot));
        store_first(args.out + (int64)row * length + column, present ? to_int(scaled + 0.5f) : splat(-1),
                    length - column);
    });
}

struct Shrink {
    const short* source;  // [outer][length][inner]
    int outer;
    int length;
    int inner;
    const int* first;      // for each output, its first source index
    const float* weights;  // [taps][new_length], each column summing to one
    int taps;
    int new_length;
    short* out;
};

struct Filter {
    Real sum = {}, total = {};
};

INLINE void add_tap(Filter& filter, Int value, Real weight) {
    weight = where(value >= 0, weight);
    filter.sum += weight * to_real(value);
    filter.total += weight;
}

INLINE Int filtered(const Filter& filter) {
    const Real mean = lesser(filter.sum / filter.total + 0.5f, splat((float)BRIGHTEST));
    return filter.total >= PRESENT_SHARE ? to_int(mean) : splat(-1);
}

// Smooths and resamples along one axis. Missing voxels do not bleed into their neighbours.
KERNEL(shrink, Shrink) {
    const Shrink own = args;  // a copy stays in registers while the output is written
    const int length = own.new_length;
    if (own.inner == 1) {
        for_run(team, length, own.outer, [&](int row, int column) {
            const short* line = own.source + (int64)row * own.length;
            const float* weights = own.weights + column;
            const Int first = items(column) < length ? load(own.first + column) : splat(0);
            Filter filter;
            for (int t = 0; t < own.taps; t += 2, weights += 2 * length) {
                const Int pair = gather_pair(line + t, first);
                add_tap(filter, pair << 16 >> 16, load(weights));
                if (t + 1 < own.taps) add_tap(filter, pair >> 16, load(weights + length));
            }
            store_first(own.out + (int64)row * length + column, filtered(filter), length - column);
        });
        return;
    }
    int known = -1, along;
    const short* line;
    for_run(team, own.inner, own.outer * length, [&](int row, int column) {
        if (row != known) {
            known = row, along = row % length;
            line = own.source + ((int64)(row / length) * own.length + own.first[along]) * own.inner;
            // Several short rows read side by side defeat a CPU's prefetcher. So fetch the newest ones in a burst.
            if (LANES > 1 && own.inner <= RUN)
                for (int n = greater(own.taps - 3, 0) * own.inner; n < own.taps * own.inner; n += 32)
                    (void)(short)((const volatile short*)line)[n];
        }
        const short* at = line + column;
        const float* weight = own.weights + along;
        Filter filter;
        for (int t = 0; t < own.taps; ++t, at += own.inner, weight += length) add_tap(filter, load(at), splat(*weight));
        store_first(own.out + (int64)row * own.inner + column, filtered(filter), own.inner - column);
    });
}

struct GradientMagnitude {
    Level level;
    float gain[3];  // for the difference of the two neighbours along i, j and k
    short* out;
};

// The length of a level's gradient, as a level on the same grid. A missing neighbour counts as the voxel itself.
KERNEL(gradient_magnitude, GradientMagnitude) {
    const int* size = args.level.size;
    for_run(team, size[0], size[1] * size[2], [&](int row, int column) {
        const Int at[3] = {lesser(items(column), splat(size[0] - 1)), splat(row % size[1]), splat(row / size[1])};
        const Int index = row * size[0] + at[0];
        const Real own = gather(args.level.voxels, index);
        Real square = {};
        for (int axis = 0, stride = 1; axis < 3; stride *= size[axis++]) {
            const Real before = gather(args.level.voxels, at[axis] > 0 ? index - stride : index);
            const Real after = gather(args.level.voxels, at[axis] < size[axis] - 1 ? index + stride : index);
            const Real slope = args.gain[axis] * ((after < 0.f ? own : after) - (before < 0.f ? own : before));
            square += slope * slope;
        }
        const Int length = to_int(clamped(square_root(square), 0, BRIGHTEST));
        store_first(args.out + (int64)row * size[0] + column, own < 0.f ? splat(-1) : length, size[0] - column);
    });
}
