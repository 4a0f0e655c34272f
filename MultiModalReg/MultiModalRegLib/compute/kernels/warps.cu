// Carries points through one non-linear step of a transform, forward or backward.
//
// A warp moves positions in its own lattice. They are doubles, because a strong compression magnifies rounding errors.

constexpr int WARP_SPLINE = 0;
constexpr int WARP_LINEAR = 1;
constexpr int WARP_CUBIC = 2;
constexpr int WARP_PLATE = 3;

struct Warp {
    int kind;
    Field field;            // a spline's coefficients, or the displacements that are interpolated
    int repeats_edge;       // beyond its voxels an interpolated field keeps its edge's value; otherwise it is zero
    const double* centres;  // a plate's landmarks: a position and a weight for each
    int centre_count;
    double plate_matrix[12];
};

INLINE void map_double(const double* matrix, const double* point, double* mapped) {
    UNROLL for (int row = 0; row < 3; ++row) {
        const double* m = matrix + 4 * row;
        mapped[row] = m[0] * point[0] + m[1] * point[1] + m[2] * point[2] + m[3];
    }
}

// Catmull-Rom weights. Next to the edge, VTK's parabola through three points, or its line through two.
INLINE void cubic_taps(float t, bool first, bool last, float* w, float* r) {
    const float u = 1 - t;
    if (first && last) {
        w[0] = 0, w[1] = u, w[2] = t, w[3] = 0;
        r[0] = 0, r[1] = -1, r[2] = 1, r[3] = 0;
    } else if (first) {
        w[0] = 0, w[1] = u * (1 + u) / 2, w[2] = t * (1 + u), w[3] = -t * u / 2;
        r[0] = 0, r[1] = t - 1.5f, r[2] = 2 * u, r[3] = t - 0.5f;
    } else if (last) {
        w[0] = -t * u / 2, w[1] = u * (1 + t), w[2] = t * (1 + t) / 2, w[3] = 0;
        r[0] = t - 0.5f, r[1] = -2 * t, r[2] = t + 0.5f, r[3] = 0;
    } else {
        w[0] = -t * u * u / 2, w[1] = u * (1 + t - 1.5f * t * t);
        w[3] = -u * t * t / 2, w[2] = t * (1 + u - 1.5f * u * u);
        r[0] = u * (1 - 1.5f * u), r[1] = t * (4.5f * t - 5), r[2] = u * (5 - 4.5f * u), r[3] = t * (1.5f * t - 1);
    }
}

// As `displacement`, for values that are interpolated linearly (2 taps) or cubically (4). The edge repeats.
template <bool SLOPES, int TAPS>
INLINE void interpolated(const Field& field, const double* ijk, float* value, float* slopes) {
    float weights[3][TAPS], rises[3][TAPS];
    int64 offsets[3][TAPS], stride = 3;
    UNROLL for (int axis = 0; axis < 3; ++axis) {
        const int last = field.size[axis] - 1;
        const double place = lesser(greater(ijk[axis], 0.0), (double)last);
        const int cell = lesser((int)place, greater(last - 1, 0));
        const float t = place - cell;
        if constexpr (TAPS == 2) {
            weights[axis][0] = 1 - t, weights[axis][1] = t;
            rises[axis][0] = -1, rises[axis][1] = 1;
        } else {
            cubic_taps(t, cell == 0, cell + 1 >= last, weights[axis], rises[axis]);
        }
        UNROLL for (int tap = 0; tap < TAPS; ++tap) {
            offsets[axis][tap] = stride * lesser(greater(cell + tap + 1 - TAPS / 2, 0), last);
            if (place != ijk[axis]) rises[axis][tap] = 0;
        }
        stride *= field.size[axis];
    }
    UNROLL for (int c = 0; c < 3; ++c) value[c] = 0;
    UNROLL for (int n = 0; n < (SLOPES ? 9 : 0); ++n) slopes[n] = 0;
    UNROLL for (int k = 0; k < TAPS; ++k)
        UNROLL for (int j = 0; j < TAPS; ++j) {
            const float* line = field.coefficients + offsets[2][k] + offsets[1][j];
            UNROLL for (int c = 0; c < 3; ++c) {
                float level = 0, rise = 0;
                UNROLL for (int i = 0; i < TAPS; ++i) {
                    level += weights[0][i] * line[offsets[0][i] + c];
                    rise += rises[0][i] * line[offsets[0][i] + c];
                }
                value[c] += weights[2][k] * weights[1][j] * level;
                if constexpr (SLOPES) {
                    slopes[3 * c] += weights[2][k] * weights[1][j] * rise;
                    slopes[3 * c + 1] += weights[2][k] * rises[1][j] * level;
                    slopes[3 * c + 2] += rises[2][k] * weights[1][j] * level;
                }
            }
        }
}

template <bool SLOPES> INLINE void bent_by_plate(const Warp& warp, const double* from, double* to, float* slopes) {
    map_double(warp.plate_matrix, from, to);
    UNROLL for (int n = 0; n < (SLOPES ? 12 : 0); ++n) slopes[n] = warp.plate_matrix[n];
    for (int n = 0; n < warp.centre_count; ++n) {
        const double *centre = warp.centres + 6 * n, *weight = centre + 3;
        const double away[3] = {from[0] - centre[0], from[1] - centre[1], from[2] - centre[2]};
        const double square = away[0] * away[0] + away[1] * away[1] + away[2] * away[2];
        const double rough = greater(square_root((float)square), 1e-15f), per_distance = 1 / rough;
        const double distance = (rough + square * per_distance) / 2;  // one of Heron's steps gives double precision
        UNROLL for (int c = 0; c < 3; ++c) {
            to[c] += weight[c] * distance;
            UNROLL for (int axis = 0; axis < (SLOPES ? 3 : 0); ++axis)
                slopes[4 * c + axis] += weight[c] * away[axis] * per_distance;
        }
    }
}

// Where a warp takes a position and, with SLOPES, the derivative of that as a matrix's linear part.
template <bool SLOPES> OUTLINED void bent(const Warp& warp, const double* from, double* to, float* slopes) {
    if (warp.kind == WARP_PLATE) return bent_by_plate<SLOPES>(warp, from, to, slopes);
    float value[3], rise[9];
    if (warp.kind == WARP_SPLINE) displacement<SLOPES>(warp.field, from, value, rise);
    else if (warp.kind == WARP_LINEAR) interpolated<SLOPES, 2>(warp.field, from, value, rise);
    else interpolated<SLOPES, 4>(warp.field, from, value, rise);
    UNROLL for (int row = 0; row < 3; ++row) {
        const float* m = warp.field.per_mm + 3 * row;
        to[row] = from[row] + dot<3>(m, value);
        UNROLL for (int c = 0; c < (SLOPES ? 3 : 0); ++c)
            slopes[4 * row + c] = (row == c) + m[0] * rise[c] + m[1] * rise[3 + c] + m[2] * rise[6 + c];
    }
}

// Whether a position lies beyond a field that ends with its voxels. `bent` itself goes on smoothly there.
INLINE bool beyond(const Warp& warp, const double* place) {
    if (warp.repeats_edge || warp.kind == WARP_SPLINE || warp.kind == WARP_PLATE) return false;
    bool inside = true;
    UNROLL for (int a = 0; a < 3; ++a) inside = inside && place[a] >= -0.5 && place[a] < warp.field.size[a] - 0.5;
    return !inside;
}

// A linear field has kinks at its nodes, where the mean of the two sides is the central difference.
INLINE float volume_change(const Warp& warp, const double* place) {
    if (beyond(warp, place)) return 1;
    const int sides = warp.kind == WARP_LINEAR ? 2 : 1;
    float mean[12] = {}, slopes[12] = {}, unused[9];
    for (int side = 0; side < sides; ++side) {
        double from[3], to[3];
        UNROLL for (int a = 0; a < 3; ++a) {
            const double aside = lesser(greater(place[a] + (side ? 1e-3 : -1e-3), 0.0), warp.field.size[a] - 1.0);
            from[a] = sides == 2 && magnitude(aside - place[a]) < 2e-3 ? aside : place[a];
        }
        bent<true>(warp, from, to, slopes);
        UNROLL for (int n = 0; n < 12; ++n) mean[n] += slopes[n] / sides;
    }
    return adjugate(mean, unused);
}

constexpr int NEWTON_ATTEMPTS = 600;

// Moves `place` to the position that the warp takes to `goal`, by Newton's method.
//
// A step that does not gain is halved, which always leads home where the warp has no fold. At a fold the search
// stalls, and starts again from beyond it. If there is no answer, the nearest miss is kept.
INLINE void unbend(const Warp& warp, const double* goal, double* place) {
    double at[3] = {place[0], place[1], place[2]};
    float step[3] = {}, left[3] = {}, share = 1, here = 1e30f, least = 1e30f;
    for (int attempt = 0, stalls = 0; attempt < NEWTON_ATTEMPTS; ++attempt) {
        double trial[3], reached[3];
        float slopes[12], inverse[9], miss[3];
        UNROLL for (int a = 0; a < 3; ++a) trial[a] = at[a] + share * step[a];
        bent<true>(warp, trial, reached, slopes);
        UNROLL for (int a = 0; a < 3; ++a) miss[a] = goal[a] - reached[a];
        const float error = dot<3>(miss, miss);
        if (error < here * (1 - 0.2f * share)) {
            const float determinant = adjugate(slopes, inverse);
            const float divisor = magnitude(determinant) < 1e-6f ? 1e-6f : determinant;
            UNROLL for (int a = 0; a < 3; ++a) {
                at[a] = trial[a], left[a] = miss[a];
                step[a] = dot<3>(inverse + 3 * a, miss) / divisor;
            }
            // A short step needs no check: what it leaves is about its square, magnified by the inverse. Across a
            // linear field's kinks it leaves a share of itself.
            const float length = dot<3>(step, step), gain = square_root(dot<9>(inverse, inverse)) / magnitude(divisor);
            const bool near = length < 4e-8f || (warp.kind != WARP_LINEAR && length * gain < 2e-5f);
            if (error < least || near) UNROLL for (int a = 0; a < 3; ++a) place[a] = at[a] + (near ? step[a] : 0);
            if (near || error < 1e-10f) return;
            here = error, least = lesser(least, error), share = lesser(2 * share, 1.f);
        } else if (share > 1e-4f) {
            share /= 2;
        } else {
            if (least < 1e-8f) return;
            const float leap = greater(1.f, 0.5f * ++stalls / square_root(here));
            UNROLL for (int a = 0; a < 3; ++a) at[a] += leap * left[a], step[a] = 0;
            here = 1e30f, share = 1;
        }
    }
}

struct Carry {
    const double* from;  // three numbers a point; null for the indices of a grid
    int size[3];         // of that grid, or the number of points, 1, 1
    double before[12];
    Warp warp;
    int direction;  // 1 forward, -1 backward, 0 for the matrices alone
    double after[12];
    double* to;             // may be `from`
    float* volume_changes;  // if not null, multiplied by the warp's
};

KERNEL(carry, Carry) {
    double last_goal[3] = {1e30, 0, 0}, last_move[3] = {}, last_shift[3] = {}, last_change[3] = {};
    for_points(team, args.size, [&](int index, const int* ijk) {
        double given[3], start[3], place[3];
        UNROLL for (int a = 0; a < 3; ++a) given[a] = args.from ? args.from[3 * (int64)index + a] : ijk[a];
        map_double(args.before, given, start);
        UNROLL for (int a = 0; a < 3; ++a) place[a] = start[a];
        const bool finite = magnitude(start[0]) + magnitude(start[1]) + magnitude(start[2]) < 1e12;
        if (finite && args.direction > 0) {
            if (!beyond(args.warp, start)) bent<false>(args.warp, start, place, nullptr);
            if (args.volume_changes) args.volume_changes[index] *= volume_change(args.warp, start);
        } else if (finite && args.direction < 0) {
            // Points mostly come in even rows, where those before show nearly where to look.
            double move[3], apart = 0, uneven = 0;
            UNROLL for (int a = 0; a < 3; ++a) {
                move[a] = start[a] - last_goal[a];
                apart += magnitude(move[a]), uneven += magnitude(move[a] - last_move[a]);
            }
            const bool follows = apart < 4, in_row = follows && uneven < 0.3 * apart;
            UNROLL for (int a = 0; a < 3; ++a)
                place[a] += (follows ? last_shift[a] : 0) + (in_row ? last_change[a] : 0);
            unbend(args.warp, start, place);
            UNROLL for (int a = 0; a < 3; ++a) {
                const double shift = place[a] - start[a];
                last_change[a] = shift - last_shift[a], last_shift[a] = shift;
                last_goal[a] = start[a], last_move[a] = move[a];
            }
            if (beyond(args.warp, place) && beyond(args.warp, start))
                UNROLL for (int a = 0; a < 3; ++a) place[a] = start[a];
            if (args.volume_changes) args.volume_changes[index] /= volume_change(args.warp, place);
        }
        map_double(args.after, place, args.to + 3 * (int64)index);
    });
}
