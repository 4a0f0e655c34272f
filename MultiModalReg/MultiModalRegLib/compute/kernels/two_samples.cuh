// The 2006 thesis's estimator of mutual information (equation 2.41) and its derivative (2.46), without their N^2 sums.
//
// Sample A gives the Parzen density and sample B averages its logarithm. Intensities are whole greys, so a joint
// histogram is exact. It is too sparse to smooth as a whole: each sample spreads the window along its row, which
// holds one fixed grey, and a point of the other sample sums its column. No sum depends on the order of threads.

constexpr int GREYS = 256;
constexpr int BAND = 16;                // rows that are held at a time
constexpr float LEAST_DENSITY = 1e-9f;  // below it, log 0 = 0 and the point has no derivative

// The fixed greys that one sample has, and where each begins in the sample's sorted order.
struct Rows {
    int count;
    int greys[GREYS];
    int starts[257];
};

struct Window {
    const float* table;  // [2 * GREYS]: the Gaussian of the difference from GREYS, with a peak of one
    int reach;           // it is zero beyond
    float variance;
    float peak;  // of the density
};

struct WindowRoom {
    float table[2 * GREYS];
    float cells[2][BAND][GREYS];  // the window's sum, and its moment along the row
    float margins[2][GREYS];      // the same over all rows
    float sums[2];
};

// Sums the window from all `count` points of one sample at each point of the other, into `masses` and `moments`.
// With BACK the giving points have `weights` for the joint histogram and then for its margin, and only moments count.
template <bool BACK>
OUTLINED void exchange(const Rows& rows, const int* given, const float* weights, int count, int reach, const int* fixed,
                       const int* moving, float* masses, float* moments, WindowRoom& room) {
    constexpr int SPAN = LANES == 1 ? 1 : 4, APART = GREYS / SPAN;  // columns at once, for a CPU's pipeline
    team_sync();
    FOR_EACH(v, GREYS) room.margins[0][v] = room.margins[1][v] = 0;
    FOR_EACH(i, count) masses[i] = moments[i] = 0;
    for (int first = 0; first < rows.count; first += BAND) {
        const int held = lesser(BAND, rows.count - first);
        FOR_ITEMS(v, APART)
            for (int row = 0; row < held; ++row) {
                Real own[SPAN] = {}, moment[SPAN] = {};
                const int end = rows.starts[first + row + 1];
                for (int j = rows.starts[first + row]; j < end; ++j) {
                    const int from = v - given[j];
                    const Real distance = to_real(items(from));
                    UNROLL for (int s = 0; s < SPAN; ++s) {
                        const Real height = load(room.table + GREYS + from + s * APART);
                        const Real lever = height * (distance + (float)(s * APART));
                        own[s] += BACK ? weights[count + j] * lever : height;
                        moment[s] += BACK ? weights[j] * lever : lever;
                    }
                }
                UNROLL for (int s = 0; s < SPAN; ++s) {
                    const int column = v + s * APART;
                    store(room.cells[0][row] + column, own[s]);
                    store(room.cells[1][row] + column, moment[s]);
                    store(room.margins[0] + column, load(room.margins[0] + column) + own[s]);
                    store(room.margins[1] + column, load(room.margins[1] + column) + moment[s]);
                }
            }
        team_sync();
        const int* greys = rows.greys + first;
        FOR_ITEMS(i, count) {
            const Int u = load(fixed + i), v = load(moving + i);
            if (!any_lane((u >= greys[0] - reach) & (u <= greys[held - 1] + reach))) continue;
            Real mass = load(masses + i), moment = load(moments + i);
            for (int row = 0; row < held; ++row) {
                const Real height = gather(room.table + GREYS - greys[row], u);
                if (!BACK) mass += height * gather(room.cells[0][row], v);
                moment += height * gather(room.cells[1][row], v);
            }
            store(masses + i, mass);
            store(moments + i, moment);
        }
        team_sync();
    }
}

INLINE Real log_or_zero(Real density) { return where(density >= LEAST_DENSITY, logarithm(density)); }

// Returns H(moving) - H(both), and sets each point's `pulls`: the derivative with respect to its moving grey.
// All arrays hold the `count` sorted points of A and then those of B; `spare` has room for three samples.
OUTLINED float two_sample_pulls(const Window window, const Rows* rows, int count, const int* fixed, const int* moving,
                                float* pulls, float* spare, WindowRoom& room) {
    float *masses = spare, *weights = spare + count;
    FOR_EACH(n, 2 * GREYS) room.table[n] = window.table[n];
    exchange<false>(rows[0], moving, nullptr, count, window.reach, fixed + count, moving + count, masses, pulls + count,
                    room);
    const float single = window.peak / count, joint = window.peak * single, gain = 1 / (count * window.variance);
    Real logs[1] = {};
    FOR_ITEMS(i, count) {
        const Int v = load(moving + count + i);
        const Real both = load(masses + i), alone = gather(room.margins[0], v);
        const Real per_both = where(joint * both >= LEAST_DENSITY, gain / both);
        const Real per_alone = where(single * alone >= LEAST_DENSITY, gain / alone);
        logs[0] += log_or_zero(joint * both) - log_or_zero(single * alone);
        store(weights + i, per_both);
        store(weights + count + i, per_alone);
        store(pulls + count + i, per_alone * gather(room.margins[1], v) - per_both * load(pulls + count + i));
    }
    team_sums(logs, room.sums);
    exchange<true>(rows[1], moving + count, weights, count, window.reach, fixed, moving, masses, pulls, room);
    FOR_ITEMS(j, count) store(pulls + j, gather(room.margins[0], load(moving + j)) - load(pulls + j));
    team_sync();
    return room.sums[0] / count;
}
