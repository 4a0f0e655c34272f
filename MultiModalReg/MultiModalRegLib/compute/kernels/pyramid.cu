// From stored voxels to pyramid levels, and from a level to off-grid samples.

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

// Points of one volume's frame with their intensities, in chunks that one team handles.
constexpr int CHUNK = 2048;

struct Samples {
    float* planes;  // [4][count]: x, y, z and intensity; a negative intensity marks a sample that is not used
    int count;      // a multiple of 8
    float radius;   // of the point cloud around the frame's origin
};

struct Draw {
    Level level;
    const float* cumulative;  // for each cell of a coarse grid, the chance of all cells up to it
    int cells[3];
    float cell_to_frame[12];
    int tries;
    int seed;
    Samples samples;
};

// Stratified samples in the order of their cells. Each is the steepest valid one of `tries` points in its cell.
KERNEL(draw, Draw) {
    const int count = args.samples.count, cells = args.cells[0] * args.cells[1] * args.cells[2];
    FOR_ITEMS(item, lesser(CHUNK, count - team * CHUNK)) {
        const int first = team * CHUNK + item;
        const Int key = (items(first) + args.seed * (1 << 22)) * 16;
        Real jitter[3];
        random_triple(key + 15, jitter);
        const Real chance = (to_real(items(first)) + jitter[0]) / (float)count;
        Int cell = splat(0);
        for (int span = cells; span > 1; span -= span / 2)
            cell += gather(args.cumulative, cell + span / 2 - 1) < chance ? splat(span / 2) : splat(0);
        const Int row = cell / args.cells[0];
        const Real corner[3] = {to_real(cell % args.cells[0]), to_real(row % args.cells[1]), to_real(row / args.cells[1])};
        Real best[4] = {{}, {}, {}, splat(-1.f)}, steepest = splat(-1.f);
        for (int attempt = 0; attempt < args.tries; ++attempt) {
            Real point[3], ijk[3], steepness = {};
            random_triple(key + attempt, jitter);
            map_point(args.cell_to_frame, {corner[0] + jitter[0], corner[1] + jitter[1], corner[2] + jitter[2]}, point);
            map_point(args.level.frame_to_ijk, point, ijk);
            const Reading reading = trilinear(args.level, ijk);
            UNROLL for (int axis = 0; axis < 3; ++axis) {
                const float* m = args.level.frame_to_ijk + axis;
                const Real slope = m[0] * reading.slope[0] + m[4] * reading.slope[1] + m[8] * reading.slope[2];
                steepness += slope * slope;
            }
            const Mask better = reading.valid & (steepness > steepest);
            steepest = better ? steepness : steepest;
            UNROLL for (int n = 0; n < 3; ++n) best[n] = better ? point[n] : best[n];
            best[3] = better ? reading.value : best[3];
        }
        UNROLL for (int n = 0; n < 4; ++n) store(args.samples.planes + n * count + first, best[n]);
    }
}
