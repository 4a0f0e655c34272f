// Finding folds and taking them out, and writing a displacement as a B-spline's coefficients.

struct Diffuse {
    Grid grid;
    float* fields[2];     // each pass reads one and writes the other
    float share;          // of the way to the neighbours' mean; negative sharpens
    float least;          // nodes move only around a change of volume below this
    const float* frozen;  // or null; nodes that do not move
    float* marks;
    int* found;  // [pass], whether any node was marked
};

// A pass takes two rounds: one marks nodes, and one moves them and their neighbours.
KERNEL(diffuse, Diffuse) {
    const Grid grid = args.grid;
    const int pass = round / 2;
    const float* field = args.fields[pass % 2];
    for_nodes(grid, team, [&](const Nodes& nodes) {
        float* marks = args.marks + nodes.index;
        if (round % 2 == 0) {
            const Mask marked = least_volume(slopes_of(grid, nodes, field)) < args.least;
            store(marks, where(marked, splat(1.f)));
            if (any_lane(marked)) args.found[pass] = 1;
            return;
        }
        Real near = load(marks);
        UNROLL for (int a = 0; a < 3; ++a) near += load(marks - stride_of(grid, a)) + load(marks + stride_of(grid, a));
        if (args.frozen) near = where(load(args.frozen + nodes.index) == 0.f, near);
        const Slopes slopes = slopes_of(grid, nodes, field);
        UNROLL for (int c = 0; c < 3; ++c) {
            Real rise = {};
            UNROLL for (int a = 0; a < 3; ++a) rise += (slopes.after[a][c] - slopes.before[a][c]) * grid.step[a];
            const Real value = slopes.value[c] + where(near > 0.f, rise * (args.share / 6));
            store(args.fields[1 - pass % 2] + (int64)c * grid.count + nodes.index, value);
        }
    });
}

struct Interleave {
    Grid grid;
    const float* field;
    float turn[12];
    float* out;  // [node][3]
};

KERNEL(interleave, Interleave) {
    const int64 pitch = args.grid.count;
    for_indices(args.grid, team, [&](int index) {
        const float* at = args.field + index;
        Real turned[3];
        map_point(args.turn, {load(at), load(at + pitch), load(at + 2 * pitch)}, turned);
        FOR_LANES(lane)
            UNROLL for (int c = 0; c < 3; ++c) args.out[3 * (int64)(index + lane) + c] = lane_of(turned[c], lane);
    });
}

// A spline is smoother than its coefficients, so only a cell of theirs below this volume calls for a closer look.
constexpr float SUSPECT_VOLUME = 0.4f;

struct LeastJacobian {
    Field field;
    float* least;  // for each team
};

// The change of volume of the coefficients' cell that begins at a lattice point.
INLINE float cell_volume(const Field& field, int index) {
    const float* own = field.coefficients + 3 * (int64)index;
    float matrix[12], unused[9];
    for (int axis = 0, stride = 3; axis < 3; stride *= field.size[axis++]) {
        const float rise[3] = {own[stride] - own[0], own[stride + 1] - own[1], own[stride + 2] - own[2]};
        UNROLL for (int row = 0; row < 3; ++row)
            matrix[4 * row + axis] = (row == axis) + dot<3>(field.per_mm + 3 * row, rise);
    }
    return adjugate(matrix, unused);
}

// The least change of volume of a B-spline in its suspect cells, at half steps. At most one.
KERNEL(least_jacobian, LeastJacobian) {
    TEAM_LOCAL float found[POINTS];
    const int* size = args.field.size;
    FOR_EACH(n, POINTS) found[n] = 1;
    for_points(team, size, [&](int index, const int* ijk) {
        if (ijk[0] + 1 == size[0] || ijk[1] + 1 == size[1] || ijk[2] + 1 == size[2]) return;
        if (cell_volume(args.field, index) >= SUSPECT_VOLUME) return;
        for (int n = 0; n < 27; ++n) {
            const float place[3] = {ijk[0] + n % 3 / 2.f, ijk[1] + n / 3 % 3 / 2.f, ijk[2] + n / 9 / 2.f};
            float matrix[12], unused[9];
            tangent(args.field, place, matrix);
            found[index % POINTS] = lesser(found[index % POINTS], adjugate(matrix, unused));
        }
    });
    team_sync();
    if (!IS_LEADER) return;
    float least = 1;
    for (int n = 0; n < POINTS; ++n) least = lesser(least, found[n]);
    args.least[team] = least;
}
