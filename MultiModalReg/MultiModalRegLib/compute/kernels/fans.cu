// The fan of an ultrasound view: where it is, what its beams see, and how deep inside it a point lies.

// These kernels take a stack of views that share one grid. Its `level` is the first view, and the others follow it.
INLINE Level view_of(Level stack, int view) {
    stack.voxels += (int64)view * stack.size[0] * stack.size[1] * stack.size[2];
    return stack;
}

struct BlockMeans {
    Level level;
    int views;
    int block[3];
    int size[3];
    float* out;  // [2][view][cell]: the share of each block that is present, and the mean of that part
};

KERNEL(block_means, BlockMeans) {
    const int *size = args.size, *full = args.level.size, rows = size[1] * size[2] * args.views;
    for_run(team, size[0], rows, [&](int row, int column) {
        const short* voxels = view_of(args.level, row / size[1] / size[2]).voxels;
        const Int first = lesser(items(column), splat(size[0] - 1)) * args.block[0];
        Real count = {}, sum = {};
        for (int line = 0; line < args.block[1] * args.block[2]; ++line) {
            const int j = lesser(row % size[1] * args.block[1] + line % args.block[1], full[1] - 1);
            const int k = lesser(row / size[1] % size[2] * args.block[2] + line / args.block[1], full[2] - 1);
            for (int di = 0; di < args.block[0]; ++di) {
                const Real value = gather(voxels, (k * full[1] + j) * full[0] + lesser(first + di, splat(full[0] - 1)));
                count += where(value >= 0.f, splat(1.f));
                sum += where(value >= 0.f, value);
            }
        }
        Real share = count / (float)(args.block[0] * args.block[1] * args.block[2]),
             mean = sum / greater(count, splat(1.f));
        FOR_LANES(lane)
            if (column + lane < size[0]) {
                args.out[row * size[0] + column + lane] = lane_of(share, lane);
                args.out[(rows + row) * size[0] + column + lane] = lane_of(mean, lane);
            }
    });
}

// BEAMS x BEAMS directions from the origin of a space whose z is the fan's axis, evenly in stereographic projection.
constexpr int BEAMS = 40;

struct SampleBeams {
    Level level;  // whose frame is the beams' space
    int views;
    float spread;  // from one beam to the next
    float first_depth;
    float depth_step;
    float* out;  // [depth][view][BEAMS][BEAMS]: from 0 to 255, and NaN where the level is missing
};

// One team for each depth of each view.
KERNEL(sample_beams, SampleBeams) {
    const Level level = view_of(args.level, team % args.views);
    FOR_ITEMS(beam, BEAMS * BEAMS) {
        const Real a = (to_real(items(beam) % BEAMS) - (BEAMS - 1) / 2.f) * args.spread;
        const Real b = (to_real(items(beam) / BEAMS) - (BEAMS - 1) / 2.f) * args.spread;
        const Real scale = (args.first_depth + team / args.views * args.depth_step) / (1.f + a * a + b * b);
        Real ijk[3];
        map_point(level.frame_to_ijk, {2.f * a * scale, 2.f * b * scale, (1.f - a * a - b * b) * scale}, ijk);
        const Reading reading = trilinear(level, ijk);
        const Real echo = reading.valid ? reading.value * (255.f / BRIGHTEST) : from_bits(splat(0x7fc00000));
        store(args.out + team * BEAMS * BEAMS + beam, echo);
    }
}

struct CropFan {
    Level level;  // changed in place
    int views;
    Stored interior;  // bytes: where a missing voxel is an echo of zero; null voxels for nowhere
    float ijk_to_interior[12];
    float ijk_to_beams[12];
    float spread;
    const float* depths;  // [view][2][BEAMS][BEAMS]: each beam counts from the first to the second; null for none
};

// Fills echo-free holes, and leaves out the skin and the shadows.
KERNEL(crop_fan, CropFan) {
    const int* size = args.level.size;
    for_run(team, size[0], size[1] * size[2] * args.views, [&](int row, int column) {
        const int slice = row / size[1];
        const Real ijk[3] = {to_real(items(column)), splat((float)(row % size[1])), splat((float)(slice % size[2]))};
        short* voxels = (short*)args.level.voxels + (int64)row * size[0] + column;
        Int value = load(voxels), index;
        Real at[3];
        if (args.interior.voxels) {
            map_point(args.ijk_to_interior, ijk, at);
            nearest_voxel(args.interior.size, at, index);
            value = gather((const unsigned char*)args.interior.voxels, index) != 0.f ? greater(value, splat(0)) : value;
        }
        if (args.depths && any_lane(value >= 0)) {
            const float* depths = args.depths + slice / size[2] * 2 * BEAMS * BEAMS;
            map_point(args.ijk_to_beams, ijk, at);
            const Real depth = square_root(at[0] * at[0] + at[1] * at[1] + at[2] * at[2]);
            const Real scale = 1.f / ((depth + at[2]) * args.spread);
            index = to_int(clamped(at[1] * scale + BEAMS / 2.f, 0, BEAMS - 1)) * BEAMS +
                    to_int(clamped(at[0] * scale + BEAMS / 2.f, 0, BEAMS - 1));
            const Mask counts = (depth >= gather(depths, index)) & (depth <= gather(depths + BEAMS * BEAMS, index));
            value = counts ? value : splat(-1);
        }
        store_first(voxels, value, size[0] - column);
    });
}

struct Unshade {
    Level level;
    const short* shading;  // the level, widely blurred
    short* out;
};

// Each echo as a ratio to those around it, where one is a quarter of the range. Faint surroundings are not amplified.
KERNEL(unshade, Unshade) {
    constexpr float FAINT = BRIGHTEST / 32.f;
    const int* size = args.level.size;
    for_run(team, size[0], size[1] * size[2], [&](int row, int column) {
        const int at = row * size[0] + column;
        const Int echo = load(args.level.voxels + at), shading = load(args.shading + at);
        const Real ratio = clamped((to_real(echo) + FAINT) / (to_real(shading) + FAINT), 0, 4);
        const Int scaled = to_int(ratio * (BRIGHTEST / 4.f));
        store_first(args.out + at, (echo | shading) >= 0 ? scaled : splat(-1), size[0] - column);
    });
}

// A clearance is a level of distances from the nearest cell outside a region, in steps of 1 / CLEARANCE_STEPS cell.
constexpr int CLEARANCE_STEPS = 256;

struct Clearance {
    short* region;  // not zero inside; also serves as room between the rounds
    int size[3];
    short* out;
};

// The exact Euclidean distance, one axis in each of three rounds. What lies beyond the grid is outside.
KERNEL(clearance, Clearance) {
    const int* size = args.size;
    const short* from = round == 1 ? args.out : args.region;
    short* to = round == 1 ? args.region : args.out;
    const int stride = round == 0 ? 1 : round == 1 ? size[0] : size[0] * size[1];
    for_run(team, size[0], size[1] * size[2], [&](int row, int column) {
        const Int i = lesser(items(column), splat(size[0] - 1));
        const Int own = round == 0 ? i : splat(round == 1 ? row % size[1] : row / size[1]);
        const Real border = to_real(lesser(own + 1, size[round] - own));
        Real least = border * border;
        for (int other = 0; other < size[round]; ++other) {
            const Real known = gather(from, row * size[0] + i + (other - own) * stride), gap = to_real(other - own);
            least = lesser(least, gap * gap + (round ? known : where(known != 0.f, splat(1e9f))));
        }
        const Real result = round == 2 ? square_root(least) * (float)CLEARANCE_STEPS + 0.5f : least;
        store_first(to + row * size[0] + column, to_int(clamped(result, 0, BRIGHTEST)), size[0] - column);
    });
}
