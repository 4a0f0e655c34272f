// Off-grid samples of a level, alone or in patches.

// Points of one volume's frame with their intensities, in chunks that one team handles.
constexpr int CHUNK = 2048;

struct Samples {
    float* planes;  // [4][count]: x, y, z and intensity; a negative intensity marks a sample that is not used
    int count;      // a multiple of 8
    float radius;   // of the point cloud around the frame's origin
};

// A patch is a cube of samples. Of a chunk's n patches, patch p has the samples p, p + n, p + 2n and so on.
constexpr int PATCH = 32;

// A patch's samples fill the cube from -1/2 to 1/2 evenly, each patch with its own `jitter`.
INLINE void patch_offset(int member, const Real (&jitter)[3], Real (&offset)[3]) {
    const int steps[3] = {1, 4, 11};  // a lattice rule with no two of the 32 points close together
    UNROLL for (int axis = 0; axis < 3; ++axis) {
        const Real place = jitter[axis] + (float)(member * steps[axis] % PATCH) / PATCH;
        offset[axis] = place - (place < 1.f ? splat(0.5f) : splat(1.5f));
    }
}

struct Draw {
    Level level;
    const float* cumulative;  // for each cell of a coarse grid, the chance of all cells up to it
    int cells[3];
    float cell_to_frame[12];
    float patch_widths[3];  // 0 for single samples
    int seed;
    Samples samples;
};

// Stratified samples, or patches, in the order of their cells.
INLINE void draw_chunk(const Draw args, int chunk) {
    const int count = args.samples.count, cells = args.cells[0] * args.cells[1] * args.cells[2];
    const int members = args.patch_widths[0] ? PATCH : 1, groups = lesser(CHUNK, count - chunk * CHUNK) / members;
    FOR_ITEMS(item, groups) {
        const Int group = items(chunk * CHUNK / members + item), key = (group + args.seed * (1 << 24)) * 4;
        Real jitter[3], centre[3];
        random_triple(key, jitter);
        const Real chance = (to_real(group) + jitter[0]) / (float)(count / members);
        Int cell = splat(0);
        for (int span = cells; span > 1; span -= span / 2)
            cell += gather(args.cumulative, cell + span / 2 - 1) < chance ? splat(span / 2) : splat(0);
        const Int row = cell / args.cells[0];
        const Real corner[3] = {to_real(cell % args.cells[0]), to_real(row % args.cells[1]),
                                to_real(row / args.cells[1])};
        random_triple(key + 1, jitter);
        map_point(args.cell_to_frame, {corner[0] + jitter[0], corner[1] + jitter[1], corner[2] + jitter[2]}, centre);
        random_triple(key + 2, jitter);
        for (int member = 0; member < members; ++member) {
            float* out = args.samples.planes + chunk * CHUNK + member * groups + item;
            Real point[3], ijk[3];
            patch_offset(member, jitter, point);
            UNROLL for (int axis = 0; axis < 3; ++axis) {
                point[axis] = centre[axis] + args.patch_widths[axis] * point[axis];
                store(out + axis * count, point[axis]);
            }
            map_point(args.level.frame_to_ijk, point, ijk);
            const Reading reading = trilinear(args.level, ijk);
            store(out + 3 * count, reading.valid ? reading.value : splat(-1.f));
        }
    }
}

struct Draws {
    const Draw* draws;
    int chunks;  // of each
};

KERNEL(draw, Draws) { draw_chunk(args.draws[team / args.chunks], team % args.chunks); }

// One frame of a time series under one pose.
struct FrameReading {
    int frame;
    float point_to_ijk[12];
    float gain;  // with `offset`, from the frame's intensities to shares of the template's range
    float offset;
};

struct SampleFrames {
    Level level;  // of the first frame; the others follow it in memory
    int margin[3];
    int rooted;  // whether the samples get the square roots of the intensities
    Samples points;
    const FrameReading* readings;
    float* out;  // [reading][4][count], the planes of `Samples`
};

// Samples of many frames, all at the same points of their template, with one team for each chunk of each reading.
KERNEL(sample_frames, SampleFrames) {
    const int count = args.points.count, chunks = (count + CHUNK - 1) / CHUNK, first = team % chunks * CHUNK;
    const FrameReading frame = args.readings[team / chunks];
    Level level = args.level;
    level.voxels += (int64)frame.frame * level.size[0] * level.size[1] * level.size[2];
    FOR_ITEMS(item, lesser(CHUNK, count - first)) {
        const float* at = args.points.planes + first + item;
        float* out = args.out + (int64)(team / chunks) * 4 * count + first + item;
        const Real point[3] = {load(at), load(at + count), load(at + 2 * count)};
        Real ijk[3];
        map_point(frame.point_to_ijk, point, ijk);
        const Reading reading = trilinear(level, ijk);
        Mask valid = reading.valid & (load(at + 3 * count) >= 0.f);
        UNROLL for (int axis = 0; axis < 3; ++axis) {
            const float margin = args.margin[axis];
            valid = valid & (ijk[axis] >= margin) & (ijk[axis] <= level.size[axis] - 1 - margin);
            store(out + axis * count, point[axis]);
        }
        const Real share = clamped(reading.value * frame.gain + frame.offset, 0, 1);
        store(out + 3 * count, valid ? (args.rooted ? square_root(share) : share) * (float)BRIGHTEST : splat(-1.f));
    }
}
