// One grid of a deformation: placing its patches, and composing it with the grids before it.
// Positions are in lattice steps, and displacements in millimetres of the source's frame.

struct Lattice {
    Grid grid;
    float step;    // millimetres
    Field before;  // what the earlier grids did, on their own lattice
    float to_before[12];
};

struct Patches {
    int count;          // a multiple of 8
    const int* points;  // lattice points; negative for none
    float widths[3];
    int seed;
    float* own;   // [PATCH][count] intensities
    float* maps;  // [12][count] from millimetres around the centre to the target's voxels
};

struct Place {
    Lattice lattice;
    Patches patches;
    Level source;
    float to_source[12];         // from the lattice to voxels
    float before_to_target[12];  // from the earlier lattice to voxels
    float contrast;
    bool* tissue;
    Quad* base;
};

// Marks the lattice points whose patch would hold structure.
KERNEL(screen, Place) {
    const int* size = args.lattice.grid.lattice;
    for_run(team, size[0], size[1] * size[2], [&](int row, int column) {
        Real lowest = splat(1e9f), highest = splat(-1e9f);
        for (int corner = 0; corner < 8; ++corner) {
            Real point[3] = {to_real(items(column)), splat((float)(row % size[1])), splat((float)(row / size[1]))},
                 ijk[3];
            UNROLL for (int a = 0; a < 3; ++a)
                point[a] += (corner >> a & 1 ? 0.3f : -0.3f) * args.patches.widths[a] / args.lattice.step;
            map_point(args.to_source, point, ijk);
            if (!any_lane(within(args.source, ijk))) continue;
            const Reading reading = trilinear(args.source, ijk);
            lowest = reading.valid ? lesser(lowest, reading.value) : lowest;
            highest = reading.valid ? greater(highest, reading.value) : highest;
        }
        const Real range = highest - lowest;
        FOR_LANES(lane)
            if (column + lane < size[0])
                args.tissue[row * size[0] + column + lane] = lane_of(range, lane) > args.contrast;
    });
}

INLINE void patch_jitter(const Patches& patches, int first, Real (&jitter)[3]) {
    random_triple(load(patches.points + first) + patches.seed * (1 << 25), jitter);
}

// Reads each patch's intensities and finds where the earlier grids take it; and the same for each node in use.
KERNEL(place, Place) {
    const Lattice& lattice = args.lattice;
    const Patches& patches = args.patches;
    FOR_ITEMS(item, lesser(POINTS, patches.count - team * POINTS)) {
        const int first = team * POINTS + item;
        Real centre[3], jitter[3];
        for (int lane = 0; lane < LANES; ++lane) {
            int ijk[3];
            unravel(greater(patches.points[first + lane], 0), lattice.grid.lattice, ijk);
            const float point[3] = {(float)ijk[0], (float)ijk[1], (float)ijk[2]};
            float earlier[3], matrix[12], map[12];
            map_one(lattice.to_before, point, earlier);
            tangent(lattice.before, earlier, matrix);
            compose(args.before_to_target, matrix, map);
            UNROLL for (int n = 0; n < 12; ++n)
                patches.maps[(int64)n * patches.count + first + lane] =
                    map[n] * (n % 4 < 3 ? lattice.before.per_mm[0] : 1);
            UNROLL for (int a = 0; a < 3; ++a) lane_of(centre[a], lane) = point[a];
        }
        patch_jitter(patches, first, jitter);
        for (int member = 0; member < PATCH; ++member) {
            Real point[3], ijk[3];
            patch_offset(member, jitter, point);
            UNROLL for (int a = 0; a < 3; ++a) point[a] = centre[a] + point[a] * (patches.widths[a] / lattice.step);
            map_point(args.to_source, point, ijk);
            const Reading reading = trilinear(args.source, ijk);
            const Mask valid = reading.valid & (load(patches.points + first) >= 0);
            store(patches.own + (int64)member * patches.count + first, valid ? reading.value : splat(-1.f));
        }
    }
    for_points(team, lattice.grid.size, [&](int index, const int* node) {
        if (!args.base[index].v[3]) return;
        const float point[3] = {2.f * node[0] - NODE_PAD, 2.f * node[1] - NODE_PAD, 2.f * node[2] - NODE_PAD};
        float earlier[3];
        map_one(lattice.to_before, point, earlier);
        displacement<false>(lattice.before, earlier, args.base[index].v, nullptr);
    });
}

struct Compose {
    Lattice lattice;
    const Quad* nodes;
    float fade;  // lattice steps over which the grid's displacement falls to zero at the rim
    float* out;  // [k][j][i][3]
};

// The displacement of this grid followed by the earlier ones, at each lattice point.
KERNEL(compose_grid, Compose) {
    const Lattice& lattice = args.lattice;
    for_points(team, lattice.grid.lattice, [&](int index, const int* ijk) {
        float window = 1, point[3], earlier[3], total[3];
        UNROLL for (int a = 0; a < 3; ++a) {
            const float t =
                lesser(greater(lesser(ijk[a], lattice.grid.lattice[a] - 1 - ijk[a]) - RIM, 0) / args.fade, 1.f);
            window *= t * t * (3 - 2 * t);
        }
        const Quad moved = window > 0 ? blend(lattice.grid, args.nodes, ijk) : Quad{};
        UNROLL for (int a = 0; a < 3; ++a) point[a] = ijk[a] + window * moved.v[a] / lattice.step;
        map_one(lattice.to_before, point, earlier);
        displacement<false>(lattice.before, earlier, total, nullptr);
        UNROLL for (int a = 0; a < 3; ++a) args.out[3 * (int64)index + a] = total[a] + window * moved.v[a];
    });
}
