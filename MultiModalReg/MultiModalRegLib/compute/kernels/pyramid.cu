// From stored voxels to pyramid levels.

// A coarse voxel is present if this share of its weight is. Under a half, because interpolation needs eight of them.
constexpr float PRESENT_SHARE = 0.4f;
constexpr int CURVE_KNOTS = 4096;

struct Ingest {
    Stored source;
    int origin[3];  // of the first block
    int block[3];
    float padding;  // NaN for none
    const float* curve;  // CURVE_KNOTS + 1 scaled intensities, from `low` in steps of 1 / `gain`
    float low;
    float gain;
    Stored mask;  // bytes; null for none
    float ijk_to_mask[12];
    short* out;
    int size[3];
};

// Averages blocks of stored voxels, leaves out what is missing or masked, and scales the intensities.
KERNEL(ingest, Ingest) {
    const int* stored = args.source.size;
    for_run(team, args.size[0], args.size[1] * args.size[2], [&](int row, int column) {
        const int j = row % args.size[1], k = row / args.size[1];
        const Int i = lesser(items(column), splat(args.size[0] - 1));
        const Int first = args.origin[0] + i * args.block[0];
        Real sum = {}, count = {};
        with_type(args.source, [&](auto* voxels) {
            for (int dk = 0; dk < args.block[2]; ++dk)
                for (int dj = 0; dj < args.block[1]; ++dj) {
                    const int64 slice = args.origin[2] + k * args.block[2] + dk;
                    auto* line = voxels + (slice * stored[1] + args.origin[1] + j * args.block[1] + dj) * stored[0];
                    for (int di = 0; di < args.block[0]; ++di) {
                        const Real value = gather(line + di, first);
                        const Mask present = (value - value == 0.f) & (value != args.padding);
                        sum += where(present, value);
                        count += where(present, splat(1.f));
                    }
                }
        });
        Mask present = count >= PRESENT_SHARE * (args.block[0] * args.block[1] * args.block[2]);
        if (args.mask.voxels) {
            Real at[3];
            Int index;
            map_point(args.ijk_to_mask, {to_real(i), splat((float)j), splat((float)k)}, at);
            present = present & nearest_voxel(args.mask.size, at, index);
            present = present & (gather((const unsigned char*)args.mask.voxels, index) != 0.f);
        }
        const Real place = clamped((sum / count - args.low) * args.gain, 0, CURVE_KNOTS);
        const Int knot = lesser(to_int(place), splat(CURVE_KNOTS - 1));
        const Real scaled = mix(gather(args.curve, knot), gather(args.curve + 1, knot), place - to_real(knot));
        store_first(args.out + (int64)row * args.size[0] + column, present ? to_int(scaled + 0.5f) : splat(-1),
                    args.size[0] - column);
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

template <class Tap> INLINE Int filtered(int taps, Tap tap) {
    Real sum = {}, total = {};
    for (int t = 0; t < taps; ++t) {
        Real value, weight;
        tap(t, value, weight);
        weight = where(value >= 0.f, weight);
        sum += weight * value;
        total += weight;
    }
    return total >= PRESENT_SHARE ? to_int(lesser(sum / total + 0.5f, splat((float)BRIGHTEST))) : splat(-1);
}

// Smooths and resamples along one axis. Missing voxels do not bleed into their neighbours.
KERNEL(shrink, Shrink) {
    const int length = args.new_length;
    if (args.inner == 1)
        for_run(team, length, args.outer, [&](int row, int column) {
            const short* line = args.source + (int64)row * args.length;
            const Int first = items(column) < length ? load(args.first + column) : splat(0);
            const Int result = filtered(args.taps, [&](int t, Real& value, Real& weight) {
                value = gather(line + t, first);
                weight = load(args.weights + t * length + column);
            });
            store_first(args.out + (int64)row * length + column, result, length - column);
        });
    else
        for_run(team, args.inner, args.outer * length, [&](int row, int column) {
            const int along = row % length;
            const short* line = args.source + ((int64)(row / length) * args.length + args.first[along]) * args.inner;
            const Int result = filtered(args.taps, [&](int t, Real& value, Real& weight) {
                value = to_real(load(line + (int64)t * args.inner + column));
                weight = splat(args.weights[t * length + along]);
            });
            store_first(args.out + (int64)row * args.inner + column, result, args.inner - column);
        });
}

struct Steepness {
    Level level;
    float gain[3];  // for the difference of the two neighbours along i, j and k
    short* out;
};

// The length of a level's gradient, as a level on the same grid. A missing neighbour counts as the voxel itself.
KERNEL(steepness, Steepness) {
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
