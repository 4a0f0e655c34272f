// A displacement field as a cubic B-spline on a lattice: its values, its Jacobian and fitting one.

struct Field {
    const float* coefficients;  // [k][j][i][3], with three outer layers of zeros; null for no displacement
    int size[3];
    float per_mm[9];  // lattice steps for a displacement
};

// The weights of four neighbouring coefficients at `t` past the second.
template <class T> INLINE void spline_weights(T t, T* w) {
    const T u = 1.f - t;
    w[0] = u * u * u * (1.f / 6), w[1] = 2.f / 3 - t * t * (1.f - 0.5f * t);
    w[3] = t * t * t * (1.f / 6), w[2] = 2.f / 3 - u * u * (1.f - 0.5f * u);
}

INLINE void spline_rises(float t, float* r) {
    const float u = 1 - t;
    r[0] = -0.5f * u * u, r[1] = t * (1.5f * t - 2), r[2] = u * (2 - 1.5f * u), r[3] = 0.5f * t * t;
}

// The displacement at a lattice position and, with SLOPES, its derivative [component][axis].
template <bool SLOPES, class T>
OUTLINED void displacement(const Field& field, const T* ijk, float* value, float* slopes) {
    bool inside = field.coefficients;
    UNROLL for (int axis = 0; axis < 3; ++axis) inside = inside && ijk[axis] >= 1 && ijk[axis] < field.size[axis] - 2;
    if (!inside) {
        UNROLL for (int c = 0; c < 3; ++c) value[c] = 0;
        UNROLL for (int n = 0; n < (SLOPES ? 9 : 0); ++n) slopes[n] = 0;
        return;
    }
    float weights[3][4], rises[3][4];
    int index = 0;
    UNROLL for (int axis = 2; axis >= 0; --axis) {
        const int cell = ijk[axis];
        const float past = ijk[axis] - cell;
        spline_weights(past, weights[axis]);
        spline_rises(past, rises[axis]);
        index = index * field.size[axis] + cell - 1;
    }
    // A line's twelve numbers lie side by side, so lanes take them together. The last part overlaps the one before.
    constexpr int PARTS = (12 + LANES - 1) / LANES;
    Real sums[3][PARTS] = {};
    for (int k = 0; k < 4; ++k) {
        const float* plane = field.coefficients + 3 * (int64)(index + k * field.size[1] * field.size[0]);
        UNROLL for (int part = 0; part < PARTS; ++part) {
            Real level = {}, rise = {};
            UNROLL for (int j = 0; j < 4; ++j) {
                const Real line = load(plane + 3 * j * field.size[0] + lesser(part * LANES, 12 - LANES));
                level += weights[1][j] * line, rise += rises[1][j] * line;
            }
            sums[0][part] += weights[2][k] * level;
            if constexpr (SLOPES) sums[1][part] += weights[2][k] * rise, sums[2][part] += rises[2][k] * level;
        }
    }
    const auto along = [&](const float* w, int kind, int c) {
        float sum = 0;
        UNROLL for (int i = 0; i < 4; ++i) {
            const int n = 3 * i + c, part = n / LANES;
            sum += w[i] * lane_of(sums[kind][part], n - lesser(part * LANES, 12 - LANES));
        }
        return sum;
    };
    UNROLL for (int c = 0; c < 3; ++c) {
        value[c] = along(weights[0], 0, c);
        UNROLL for (int axis = 0; axis < (SLOPES ? 3 : 0); ++axis)
            slopes[3 * c + axis] = along(axis ? weights[0] : rises[0], axis, c);
    }
}

// The displacement at each lane's position. Lanes in one cell, as neighbouring voxels mostly are, share its reading.
INLINE void displacements(const Field& field, const Real (&ijk)[3], Real (&value)[3]) {
    float cells_crossed = 0;
    UNROLL for (int a = 0; a < 3; ++a) cells_crossed += magnitude(lane_of(ijk[a], LANES - 1) - lane_of(ijk[a], 0));
    if (cells_crossed > 1.5f) {  // on so fine a lattice there is too little to share
        FOR_LANES(lane) {
            const float place[3] = {lane_of(ijk[0], lane), lane_of(ijk[1], lane), lane_of(ijk[2], lane)};
            float shift[3];
            displacement<false>(field, place, shift, nullptr);
            UNROLL for (int c = 0; c < 3; ++c) lane_of(value[c], lane) = shift[c];
        }
        return;
    }
    Real weights[3][4];
    Mask open = splat(0) == 0;
    Int index = splat(0);
    UNROLL for (int axis = 2; axis >= 0; --axis) {
        open = open & (ijk[axis] >= 1.f) & (ijk[axis] < field.size[axis] - 2.f);
        const Int cell = to_int(clamped(ijk[axis], 1, field.size[axis]));
        spline_weights(ijk[axis] - to_real(cell), weights[axis]);
        index = index * field.size[axis] + cell - 1;
        value[axis] = Real{};
    }
    while (any_lane(open)) {
        const Int waiting = open ? index : splat(0);
        int cell = 0;
        FOR_LANES(lane) cell = greater(cell, (int)lane_of(waiting, lane));
        Real sums[3] = {};
        for (int k = 0; k < 4; ++k)
            UNROLL for (int j = 0; j < 4; ++j) {
                const float* line = field.coefficients + 3 * (int64)(cell + (k * field.size[1] + j) * field.size[0]);
                const Real* w = weights[0];
                const Real share = weights[1][j] * weights[2][k];
                UNROLL for (int c = 0; c < 3; ++c)
                    sums[c] += share * (w[0] * line[c] + w[1] * line[3 + c] + w[2] * line[6 + c] + w[3] * line[9 + c]);
            }
        UNROLL for (int c = 0; c < 3; ++c) value[c] = open & (index == cell) ? sums[c] : value[c];
        open = open & (index != cell);
    }
}

INLINE void map_one(const float* matrix, const float* point, float* mapped) {
    UNROLL for (int row = 0; row < 3; ++row) mapped[row] = dot<3>(matrix + 4 * row, point) + matrix[4 * row + 3];
}

// Where the field takes a lattice position, and the derivative of that, as one matrix in lattice steps.
INLINE void tangent(const Field& field, const float* ijk, float* matrix) {
    float value[3], slopes[9];
    displacement<true>(field, ijk, value, slopes);
    UNROLL for (int row = 0; row < 3; ++row) {
        const float* m = field.per_mm + 3 * row;
        UNROLL for (int c = 0; c < 3; ++c)
            matrix[4 * row + c] = (row == c) + m[0] * slopes[c] + m[1] * slopes[3 + c] + m[2] * slopes[6 + c];
        matrix[4 * row + 3] = ijk[row] + dot<3>(m, value);
    }
}

// The adjugate of a matrix's linear part; returns the determinant.
INLINE float adjugate(const float* m, float* result) {
    UNROLL for (int r = 0; r < 3; ++r)
        UNROLL for (int c = 0; c < 3; ++c) {
            const int r1 = 4 * ((c + 1) % 3), r2 = 4 * ((c + 2) % 3), c1 = (r + 1) % 3, c2 = (r + 2) % 3;
            result[3 * r + c] = m[r1 + c1] * m[r2 + c2] - m[r1 + c2] * m[r2 + c1];
        }
    return m[0] * result[0] + m[1] * result[3] + m[2] * result[6];
}

constexpr int POINTS = 256;

// Calls `work(index, ijk)` for a team's share of a grid's points.
template <class Work> INLINE void for_points(int team, const int* size, Work work) {
    FOR_EACH(item, lesser((int64)POINTS, (int64)size[0] * size[1] * size[2] - (int64)team * POINTS)) {
        const int index = team * POINTS + item, row = index / size[0];
        const int ijk[3] = {index % size[0], row % size[1], row / size[1]};
        work(index, ijk);
    }
}

struct Survey {
    Field field;
    int size[3];
    float grid_to_lattice[12];
    float* out;  // one determinant for each point of the grid
};

KERNEL(jacobian, Survey) {
    for_points(team, args.size, [&](int index, const int* ijk) {
        const float point[3] = {(float)ijk[0], (float)ijk[1], (float)ijk[2]};
        float place[3], matrix[12], unused[9];
        map_one(args.grid_to_lattice, point, place);
        tangent(args.field, place, matrix);
        args.out[index] = adjugate(matrix, unused);
    });
}

constexpr int RIM = 3;
constexpr int FIT_REACH = 7;

struct Interpolate {
    float* buffers[2];  // the values are in the first, and the coefficients end in the second
    int size[3];
};

// The B-spline through values on its lattice. Each of three rounds undoes the spline's blur along one axis.
KERNEL(interpolate, Interpolate) {
    const float* from = args.buffers[round % 2];
    const int stride = 3 * (round > 0 ? args.size[0] : 1) * (round > 1 ? args.size[1] : 1), length = args.size[round];
    for_points(team, args.size, [&](int index, const int* ijk) {
        const int at = round == 0 ? ijk[0] : round == 1 ? ijk[1] : ijk[2];
        float sums[3] = {};
        if (at >= RIM && at < length - RIM) {
            const float* own = from + 3 * (int64)index;
            float weight = 1.7320508f;
            // Differences from the centre keep a constant exact, although the filter is cut short.
            UNROLL for (int c = 0; c < 3; ++c) sums[c] = own[c];
            UNROLL for (int reach = 1; reach <= FIT_REACH; ++reach) {
                weight *= -0.26794919f;
                const float *before = own - lesser(reach, at) * stride,
                            *after = own + lesser(reach, length - 1 - at) * stride;
                UNROLL for (int c = 0; c < 3; ++c) sums[c] += weight * (before[c] + after[c] - 2 * own[c]);
            }
        }
        UNROLL for (int c = 0; c < 3; ++c) args.buffers[1 - round % 2][3 * (int64)index + c] = sums[c];
    });
}
