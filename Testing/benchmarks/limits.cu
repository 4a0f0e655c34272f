// The most that a device can do of each thing that the hot kernels need. Each team does WORK items.

constexpr int WORK = 65536;
constexpr int CHAINS = 12;
constexpr int TABLE = 8192;

struct Limit {
    const float* stream;  // WORK numbers for each team
    const short* table;   // TABLE + 8 shorts, which stay in the nearest cache
    float factor;
    float* out;  // for each team
};

// CHAINS independent multiply-adds for each item.
KERNEL(arithmetic, Limit) {
    Real sums[CHAINS], total[1] = {};
    UNROLL for (int n = 0; n < CHAINS; ++n) sums[n] = to_real(items(team + n));
    const Real factor = splat(args.factor);
    FOR_ITEMS(item, WORK) UNROLL for (int n = 0; n < CHAINS; ++n) sums[n] = sums[n] * factor + factor;
    UNROLL for (int n = 0; n < CHAINS; ++n) total[0] += sums[n];
    team_sums(total, args.out + team);
}

// The four scattered pairs of one trilinear reading for each item.
KERNEL(gathers, Limit) {
    Int found = splat(0);
    FOR_ITEMS(item, WORK) {
        const Int at = items(item) * 37 & (TABLE - 1);
        UNROLL for (int edge = 0; edge < 4; ++edge) found ^= gather_pair(args.table + 2 * edge, at);
    }
    const Real total[1] = {to_real(found)};
    team_sums(total, args.out + team);
}

// Four bytes from main memory for each item.
KERNEL(streaming, Limit) {
    Real total[1] = {};
    FOR_ITEMS(item, WORK) total[0] += load(args.stream + (int64)team * WORK + item);
    team_sums(total, args.out + team);
}
