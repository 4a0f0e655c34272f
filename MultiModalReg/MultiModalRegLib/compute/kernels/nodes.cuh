// A grid of Wendland functions with a support of two spacings, normalised to sum to one.
//
// The grid's nodes sit on every second point of a lattice, node n on point 2n - NODE_PAD, and patches are centred on
// lattice points. So all weights come from one table, indexed by the offset from the node in lattice steps.

constexpr int NODE_PAD = 4;
constexpr int STENCIL = 7;

struct alignas(16) Quad {
    float v[4];
};

INLINE void add_scaled(Quad& sum, float scale, const Quad term) {
    UNROLL for (int n = 0; n < 4; ++n) sum.v[n] += scale * term.v[n];
}

struct Grid {
    int lattice[3];
    int size[3];
    const float* stencil;  // [STENCIL][STENCIL][STENCIL]
};

INLINE void unravel(int index, const int* size, int* ijk) {
    ijk[0] = index % size[0], ijk[1] = index / size[0] % size[1], ijk[2] = index / size[0] / size[1];
}

// The weighted sum of the nodes' displacements at a lattice point.
OUTLINED Quad blend(const Grid& grid, const Quad* nodes, const int* point) {
    Quad sum = {};
    for (int k = (point[2] + 1) % 2; k < STENCIL; k += 2)
        for (int j = (point[1] + 1) % 2; j < STENCIL; j += 2) {
            const int row = (point[2] + NODE_PAD + 3 - k) / 2 * grid.size[1] + (point[1] + NODE_PAD + 3 - j) / 2;
            for (int i = (point[0] + 1) % 2; i < STENCIL; i += 2)
                add_scaled(sum, grid.stencil[(k * STENCIL + j) * STENCIL + i],
                           nodes[row * grid.size[0] + (point[0] + NODE_PAD + 3 - i) / 2]);
        }
    return sum;
}

// What a patch, or a node, feels: the measure's gradient, and a bound on its curvature.
struct Pull {
    Quad parts[3];  // the gradient; the curvature xx, yy, zz; and yz, zx, xy
};

// The adjoint of `blend`. Summed with these weights, the patches' curvatures bound the nodes' own.
OUTLINED Pull collect(const Grid& grid, const Pull* pulls, const int* node) {
    Pull sum = {};
    int first[3], end[3], corner[3];
    UNROLL for (int a = 0; a < 3; ++a) {
        corner[a] = 2 * node[a] - NODE_PAD - 3;
        first[a] = greater(0, -corner[a]), end[a] = lesser(STENCIL, grid.lattice[a] - corner[a]);
    }
    for (int k = first[2]; k < end[2]; ++k)
        for (int j = first[1]; j < end[1]; ++j) {
            const Pull* row = pulls + ((corner[2] + k) * grid.lattice[1] + corner[1] + j) * grid.lattice[0] + corner[0];
            const float* weights = grid.stencil + (k * STENCIL + j) * STENCIL;
            if (weights[3] == 0) continue;
            for (int i = first[0]; i < end[0]; ++i)
                UNROLL for (int part = 0; part < 3; ++part) add_scaled(sum.parts[part], weights[i], row[i].parts[part]);
        }
    return sum;
}

constexpr int BENDING_CURVATURE = 144;  // Gershgorin's bound for the sums below

// The gradient of half the summed squares of second differences, among nodes in use. `base` holds the displacement
// that earlier grids gave each node and, last, whether it is in use; no node at the grid's edge is.
OUTLINED Quad bending(const Grid& grid, const Quad* base, const Quad* nodes, int index) {
    const int strides[3] = {1, grid.size[0], grid.size[0] * grid.size[1]};
    const auto add = [&](Quad& sum, float scale, int at) {
        add_scaled(sum, scale, base[at]), add_scaled(sum, scale, nodes[at]);
    };
    Quad gradient = {};
    for (int axis = 0; axis < 3; ++axis) {
        const int a = strides[axis], b = strides[(axis + 1) % 3];
        for (int side = -1; side <= 1; ++side) {
            const int middle = index + side * a;
            if (!(base[middle].v[3] && base[middle - a].v[3] && base[middle + a].v[3])) continue;
            const float scale = side ? 1 : -2;
            add(gradient, scale, middle - a), add(gradient, -2 * scale, middle), add(gradient, scale, middle + a);
        }
        for (int square = 0; square < 4; ++square) {
            const int p = square % 2 ? a : -a, q = square / 2 ? b : -b;
            if (!(base[index + p].v[3] && base[index + q].v[3] && base[index + p + q].v[3])) continue;
            add(gradient, 2, index), add(gradient, -2, index + p), add(gradient, -2, index + q),
                add(gradient, 2, index + p + q);
        }
    }
    return gradient;
}
