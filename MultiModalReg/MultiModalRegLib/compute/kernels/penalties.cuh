// What holds a displacement back. Each penalty adds its gradient to a node's force, and a bound on its curvature to
// the node and to the edges that join it to its neighbours.

// Below this change of volume, tissue stiffens so as not to fold.
constexpr float PINCHED = 0.3f;

struct Penalty {
    float strain;       // the weight of the whole displacement's squared slopes
    float detail;       // of those that were added to `start`
    float bending;      // of its squared Laplacian
    float sliding;      // those three fall as 1 / sqrt(1 + sliding * squared slopes), which lets organs slide
    float barrier;      // of the squared slopes where tissue is pinched
    float compression;  // of the squared change of volume
    float offsets[3];   // the distances along each axis by which the scans' edges differ although nothing moved
    float viscosity;    // of a step's squared slopes
    float damping;      // of a step's squared length
    float coupling[3];  // scales the weights of slopes along each axis
    const float* start;
    const float* springs;  // or null; planes: a goal, its weight, and the distance from it that is free
    float* stresses;       // planes, by the names below
};

constexpr int STRAIN_PLANE = 0, DETAIL_PLANE = 1, PRESSURE_PLANE = 2, BENDING_PLANES = 3;
constexpr int STRESS_PLANES = 6;

// What a node's neighbours must know of it before the penalties' gradients can be taken.
INLINE void store_stresses(const Penalty& penalty, const Grid& grid, const Nodes& nodes, const Slopes& field) {
    float* out = penalty.stresses + nodes.index;
    const int64 pitch = grid.count;
    Real squares = {}, laplacian[3] = {};
    UNROLL for (int a = 0; a < 3; ++a)
        UNROLL for (int c = 0; c < 3; ++c) {
            squares += 0.5f * (field.before[a][c] * field.before[a][c] + field.after[a][c] * field.after[a][c]);
            laplacian[c] += (field.after[a][c] - field.before[a][c]) * (1 / grid.step[a]);
        }
    const Real grip = 1.f / square_root(1.f + penalty.sliding * squares);
    const Real pinch = clamped(1.f - least_volume(field) * (1 / PINCHED), 0, 1.5f);
    store(out + STRAIN_PLANE * pitch, penalty.strain * grip + penalty.barrier * pinch * pinch);
    store(out + DETAIL_PLANE * pitch, penalty.detail * grip);
    if (penalty.compression) store(out + PRESSURE_PLANE * pitch, penalty.compression * (mean_volume(field) - 1.f));
    UNROLL for (int c = 0; c < 3; ++c) store(out + (BENDING_PLANES + c) * pitch, penalty.bending * grip * laplacian[c]);
}

// Where tissue has moved no farther than edges differ anyway, the images hold it as firmly as they pull it.
INLINE void discount_offsets(const Penalty& penalty, const Real (&u)[3], NodeDerivatives& sums) {
    Real square = splat(1.f);
    UNROLL for (int a = 0; a < 3; ++a) square += u[a] * u[a] * (1 / (penalty.offsets[a] * penalty.offsets[a]));
    const Real near = 1.f / square;
    Real pull[3];
    multiply(sums.curvature, u, pull);
    const Real hold = 3.f * near * near;
    UNROLL for (int a = 0; a < 3; ++a) sums.force[a] -= hold * pull[a];
    scale(sums.curvature, 1.f + hold);
}

INLINE void add_springs(const Penalty& penalty, const Grid& grid, int index, const Real (&u)[3], Real (&force)[3],
                        Real& held) {
    const auto spring = [&](int plane) { return load(penalty.springs + (int64)plane * grid.count + index); };
    const Real gap[3] = {spring(0) - u[0], spring(1) - u[1], spring(2) - u[2]};
    const Real length = square_root(gap[0] * gap[0] + gap[1] * gap[1] + gap[2] * gap[2] + 1e-12f);
    const Real weight = where(length > spring(4), spring(3));
    UNROLL for (int c = 0; c < 3; ++c) force[c] += weight * (1.f - spring(4) / length) * gap[c];
    held += weight;
}

// Returns what the node's own curvature gains. `edges` gets the weights toward the next node along each axis.
INLINE Real add_penalties(const Penalty& penalty, const Grid& grid, const Nodes& nodes, const Slopes& field,
                          Real (&force)[3], Real (&edges)[3]) {
    const int64 pitch = grid.count;
    const float* stresses = penalty.stresses + nodes.index;
    const Slopes start = slopes_of(grid, nodes, penalty.start);
    const Slopes bends = slopes_of(grid, nodes, penalty.stresses + BENDING_PLANES * pitch);
    Real held = splat(penalty.damping);
    UNROLL for (int a = 0; a < 3; ++a) {
        const float per_mm = 1 / grid.step[a], half = 0.5f * penalty.coupling[a];
        const auto add_side = [&](int side, Mask present, const Real* whole, const Real* begun, const Real* bend) {
            const float* other = stresses + side * stride_of(grid, a);
            const auto sum = [&](int plane) { return load(stresses + plane * pitch) + load(other + plane * pitch); };
            const Real strain = half * sum(STRAIN_PLANE), detail = half * sum(DETAIL_PLANE);
            UNROLL for (int c = 0; c < 3; ++c)
                force[c] += side * per_mm * (strain * whole[c] + detail * (whole[c] - begun[c]) - bend[c]);
            if (penalty.compression) force[a] += where(present, 0.5f * side * per_mm * sum(PRESSURE_PLANE));
            return where(present, (strain + detail + 2 * half * penalty.viscosity) * (per_mm * per_mm));
        };
        held += add_side(-1, nodes.before[a], field.before[a], start.before[a], bends.before[a]);
        held += edges[a] = add_side(1, nodes.after[a], field.after[a], start.after[a], bends.after[a]);
    }
    if (penalty.springs) add_springs(penalty, grid, nodes.index, field.value, force, held);
    return held;
}
