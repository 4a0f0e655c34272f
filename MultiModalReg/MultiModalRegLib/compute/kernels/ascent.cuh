// A trust-region BFGS ascent over a rigid (6), scaled (7) or affine (12) pose, run by one thread between evaluations.
//
// A step is applied in the source's frame, in millimetres: a shift, then a turn or a linear map as the motion
// that it causes at the samples' radius. Steps are judged by the gradient alone. That holds the overlap fixed,
// so nothing is gained by sliding a badly matching part out of the field of view.

constexpr int MAX_STEPS = 64;

struct Candidate {
    int source;      // index into the table of samples
    int target;      // index into the table of levels
    float pose[12];  // source frame to target frame: the start, and then the best pose so far
    float value;
    float pairs;  // samples that land in the target
    int steps;
    int done;
};

struct Ascent {
    int parameters;
    int max_steps;    // evaluations; 1 only measures
    float reach;      // the longest step
    float tolerance;  // a shorter step ends the ascent
};

struct AscentState {
    float trial[12];
    float value;  // at the trial pose
    float pairs;
    float gradient[12];  // at the best pose
    float step[12];
    float curvature[144];
    float reach;
    int arrived;
};

template <int P> INLINE float dot(const float* a, const float* b) {
    float sum = 0;
    UNROLL for (int p = 0; p < P; ++p) sum += a[p] * b[p];
    return sum;
}

// Solves `matrix x = right` by Cholesky's method. A flat direction gets a long step, which the trust region cuts.
template <int P> INLINE void solve(const float* matrix, const float* right, float* x) {
    float factor[P][P];
    for (int row = 0; row < P; ++row) {
        for (int column = 0; column <= row; ++column) {
            float rest = matrix[row * P + column];
            for (int k = 0; k < column; ++k) rest -= factor[row][k] * factor[column][k];
            factor[row][column] = column < row ? rest * factor[column][column]
                                               : 1 / square_root(greater(rest, 1e-5f * matrix[row * P + row] + 1e-20f));
        }
        float rest = right[row];
        for (int k = 0; k < row; ++k) rest -= factor[row][k] * x[k];
        x[row] = rest * factor[row][row];
    }
    for (int row = P - 1; row >= 0; --row) {
        for (int k = row + 1; k < P; ++k) x[row] -= factor[k][row] * x[k];
        x[row] *= factor[row][row];
    }
}

template <int P> INLINE void take_step(const float* pose, const float* step, float radius, float* moved) {
    float motion[12];
    if (P < 12) {
        const float size = P == 7 ? 1 + step[P - 1] / radius : 1;
        // Cayley's form is an exact rotation without a sine.
        const float v[3] = {step[3] / (2 * radius), step[4] / (2 * radius), step[5] / (2 * radius)};
        const float square = dot<3>(v, v), scale = 2 / (1 + square);
        UNROLL for (int r = 0; r < 3; ++r)
            UNROLL for (int c = 0; c < 3; ++c) {
                const float cross = r == c ? -square : (c == (r + 1) % 3 ? -1 : 1) * v[(6 - r - c) % 3];
                motion[4 * r + c] = size * ((r == c) + scale * (v[r] * v[c] + cross));
            }
    } else {
        UNROLL for (int r = 0; r < 3; ++r)
            UNROLL for (int c = 0; c < 3; ++c) motion[4 * r + c] = (r == c) + step[3 + 3 * r + c] / radius;
    }
    UNROLL for (int r = 0; r < 3; ++r) motion[4 * r + 3] = step[r];
    compose(pose, motion, moved);
}

// The outer products of the samples' own gradients estimate the curvature, as in Fisher's scoring.
template <int P> INLINE void seed_curvature(AscentState& state, const float* products) {
    float trace = 0;
    for (int row = 0; row < P; ++row) {
        for (int column = 0; column <= row; ++column)
            state.curvature[row * P + column] = state.curvature[column * P + row] = *products++ * state.pairs / 2;
        trace += state.curvature[row * P + row];
    }
    for (int p = 0; p < P; ++p) state.curvature[p * P + p] += 0.01f * trace / P;
}

// Powell's damping keeps the curvature positive where the measure is not concave, and lengthens the next step there.
template <int P> INLINE void learn_curvature(AscentState& state, const float* gradient, bool rescale) {
    float fall[P], expected[P];
    for (int p = 0; p < P; ++p) {
        fall[p] = state.gradient[p] - gradient[p];
        expected[p] = dot<P>(state.curvature + p * P, state.step);
    }
    const float modelled = dot<P>(state.step, expected), seen = dot<P>(state.step, fall);
    if (!(modelled > 1e-30f)) return;
    const float scale = rescale ? lesser(greater(seen / modelled, 0.2f), 4.f) : 1, least = 0.3f * scale * modelled;
    const float trust = seen >= least ? 1 : (scale * modelled - least) / (scale * modelled - seen);
    for (int p = 0; p < P; ++p) fall[p] = trust * fall[p] + (1 - trust) * scale * expected[p];
    const float add = 1 / greater(seen, least), remove = 1 / modelled;
    for (int r = 0; r < P; ++r)
        for (int c = 0; c < P; ++c) {
            float& entry = state.curvature[r * P + c];
            entry = scale * (entry - expected[r] * expected[c] * remove) + fall[r] * fall[c] * add;
        }
}

// Takes the evaluation of the trial pose (its gradient, and at the first step the outer products) and sets the next.
template <int P>
OUTLINED void advance(const Ascent ascent, float radius, const float* sums, Candidate& candidate, AscentState& state) {
    bool better = true;
    if (candidate.steps == 0) {
        seed_curvature<P>(state, sums + P);
        state.reach = ascent.reach;
    } else {
        const float length = square_root(dot<P>(state.step, state.step));
        better =
            dot<P>(state.step, state.gradient) + dot<P>(state.step, sums) > 0 && state.pairs > 0.5f * candidate.pairs;
        state.reach = better ? lesser(ascent.reach, greater(state.reach, 1.5f * length)) : 0.5f * length;
        learn_curvature<P>(state, sums, candidate.steps == 1);
    }
    if (better) {
        for (int n = 0; n < 12; ++n) candidate.pose[n] = state.trial[n];
        for (int p = 0; p < P; ++p) state.gradient[p] = sums[p];
        candidate.value = state.value;
        candidate.pairs = state.pairs;
    }
    solve<P>(state.curvature, state.gradient, state.step);
    const float length = square_root(dot<P>(state.step, state.step));
    if (length > state.reach)
        for (int p = 0; p < P; ++p) state.step[p] *= state.reach / length;
    take_step<P>(candidate.pose, state.step, radius, state.trial);
    // The seeded curvature can be far too high, so the first short steps do not count as convergence.
    const float shortest = candidate.steps < 3 ? 0 : ascent.tolerance;
    candidate.done = ++candidate.steps >= ascent.max_steps || !(length > shortest && state.reach > shortest);
}
