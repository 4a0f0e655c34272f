// A grid of nodes. Whatever nodes hold lies in planes of `count` numbers, and a displacement takes three planes.
// Finite numbers lie before the first plane and after the last, so a neighbour may be read and then given no weight.

constexpr int TEAM_NODES = 256;

struct Grid {
    int size[3];  // along i, a multiple of eight
    int count;
    float step[3];  // in mm
};

INLINE int stride_of(const Grid& grid, int axis) {
    return axis == 0 ? 1 : axis == 1 ? grid.size[0] : grid.size[0] * grid.size[1];
}

// Each lane is one node of a row.
struct Nodes {
    int index;
    Real ijk[3];
    Mask before[3], after[3];  // whether there is a neighbour
};

template <class Work> INLINE void for_indices(const Grid& grid, int team, Work work) {
    FOR_ITEMS(item, lesser(TEAM_NODES, grid.count - team * TEAM_NODES)) work(team * TEAM_NODES + item);
}

template <class Work> INLINE void for_nodes(const Grid& grid, int team, Work work) {
    for_indices(grid, team, [&](int index) {
        const int row = (uint)index / grid.size[0], k = (uint)row / grid.size[1];
        Nodes nodes;
        nodes.index = index;
        nodes.ijk[0] = to_real(items(index - row * grid.size[0]));
        nodes.ijk[1] = splat((float)(row - k * grid.size[1])), nodes.ijk[2] = splat((float)k);
        UNROLL for (int a = 0; a < 3; ++a)
            nodes.before[a] = nodes.ijk[a] > 0.f, nodes.after[a] = nodes.ijk[a] < grid.size[a] - 1.f;
        work(nodes);
    });
}

// A displacement at a node, and its slopes [axis][component] toward the neighbours on each side.
struct Slopes {
    Real value[3], before[3][3], after[3][3];
};

INLINE Slopes slopes_of(const Grid& grid, const Nodes& nodes, const float* field) {
    Slopes slopes;
    UNROLL for (int c = 0; c < 3; ++c) {
        const float* at = field + (int64)c * grid.count + nodes.index;
        const Real value = slopes.value[c] = load(at);
        UNROLL for (int a = 0; a < 3; ++a) {
            const float per_mm = 1 / grid.step[a];
            slopes.before[a][c] = where(nodes.before[a], (value - load(at - stride_of(grid, a))) * per_mm);
            slopes.after[a][c] = where(nodes.after[a], (load(at + stride_of(grid, a)) - value) * per_mm);
        }
    }
    return slopes;
}

// The least change of volume among the eight cells that meet at a node.
INLINE Real least_volume(const Slopes& slopes) {
    Real edges[2][3][3], least = splat(1e9f);
    UNROLL for (int a = 0; a < 3; ++a)
        UNROLL for (int c = 0; c < 3; ++c) {
            edges[0][a][c] = slopes.before[a][c] + (float)(a == c);
            edges[1][a][c] = slopes.after[a][c] + (float)(a == c);
        }
    UNROLL for (int sides = 0; sides < 4; ++sides) {
        const Real *x = edges[sides & 1][0], *y = edges[sides >> 1][1];
        const Real normal[3] = {x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]};
        UNROLL for (int side = 0; side < 2; ++side) {
            const Real* z = edges[side][2];
            least = lesser(least, normal[0] * z[0] + normal[1] * z[1] + normal[2] * z[2]);
        }
    }
    return least;
}

INLINE Real mean_volume(Slopes slopes) {
    UNROLL for (int a = 0; a < 3; ++a)
        UNROLL for (int c = 0; c < 3; ++c)
            slopes.before[a][c] = slopes.after[a][c] = 0.5f * (slopes.before[a][c] + slopes.after[a][c]);
    return least_volume(slopes);
}

// Calls `use(plane, value)` with each plane's value between the nodes. Beyond the grid it is that of the edge.
template <class Use>
INLINE void read_between(const Grid& grid, const float* planes, int count, const Real (&ijk)[3], Use use) {
    Real share[3];
    Int index = splat(0);
    UNROLL for (int a = 2; a >= 0; --a) {
        const Int corner = to_int(clamped(ijk[a], 0, grid.size[a] - 2));
        share[a] = clamped(ijk[a] - to_real(corner), 0, 1);
        index = index * grid.size[a] + corner;
    }
    for (int plane = 0; plane < count; ++plane) {
        Real along[4];
        UNROLL for (int edge = 0; edge < 4; ++edge) {
            const int row = (edge >> 1) * grid.size[1] + (edge & 1);
            const float* line = planes + (int64)plane * grid.count + row * grid.size[0];
            along[edge] = mix(gather(line, index), gather(line + 1, index), share[0]);
        }
        use(plane, mix(mix(along[0], along[1], share[1]), mix(along[2], along[3], share[1]), share[2]));
    }
}
