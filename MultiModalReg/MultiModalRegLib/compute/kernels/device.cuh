// What a team, a parallel loop and a reduction are on each device. Nothing else in the kernels knows the device.
//
// A kernel runs as `teams` independent teams, `rounds` times; a round starts when the one before has ended.
// On the GPU a team is a thread block, and Real, Int and Mask are scalars. On the CPU a team is one thread,
// and they are vectors of eight lanes. FOR_ITEMS hands each lane one item; FOR_EACH is its scalar form.
// A vector `load` may read up to seven items past the end, which every allocated buffer allows.
// There is no C runtime, so that the CPU build links anywhere.

typedef unsigned int uint;
typedef long long int64;

#ifdef __CUDACC__

#define INLINE __device__ __forceinline__
#define MEMBER static INLINE
#define OUTLINED static __device__ __noinline__
#define TEAM_LOCAL __shared__
#define UNROLL _Pragma("unroll")
#define IS_LEADER (threadIdx.x == 0)
#define FOR_EACH(i, count) for (int i = threadIdx.x; i < (count); i += TEAM_THREADS)
#define FOR_ITEMS(i, count) FOR_EACH(i, count)
#define KERNEL(name, Args)                                                                       \
    INLINE void name##_team(const Args&, int, int);                                              \
    extern "C" __global__ void __launch_bounds__(TEAM_THREADS) name(const Args args, int round) { \
        name##_team(args, blockIdx.x, round);                                                    \
    }                                                                                            \
    INLINE void name##_team(const Args& args, int team, int round)

constexpr int TEAM_THREADS = 256;
constexpr int LANES = 1;
typedef float Real;
typedef int Int;
typedef bool Mask;

#define FOR_LANES(lane) for (int lane = 0; lane < 1; ++lane)
template <class T> INLINE T& lane_of(T& value, int) { return value; }
INLINE Int items(int first) { return first; }
INLINE Real to_real(Int value) { return value; }
INLINE Int to_int(Real value) { return value; }
INLINE Int bits_of(Real value) { return __float_as_int(value); }
INLINE Real from_bits(Int bits) { return __int_as_float(bits); }
INLINE bool any_lane(Mask mask) { return mask; }
INLINE float square_root(float value) { return sqrtf(value); }
INLINE Real load(const float* at) { return *at; }
INLINE Int load(const int* at) { return *at; }
INLINE Int load(const short* at) { return *at; }
INLINE void store(float* at, Real value) { *at = value; }
INLINE void store(int* at, Int value) { *at = value; }
INLINE void store_first(short* at, Int value, int) { *at = value; }
INLINE Int gather_pair(const short* base, Int at) { return (unsigned short)base[at] | (uint)base[at + 1] << 16; }
INLINE void gather_words(const void* base, Int at, Int& first, Int& second) {
    first = ((const int*)base)[(uint)at], second = ((const int*)base)[(uint)at + 1];
}
INLINE void prefetch(const void*) {}

INLINE void team_sync() { __syncthreads(); }
INLINE void team_count(int* base, Int at, Int amount) {
    if (amount) atomicAdd(base + at, amount);
}

// One room for all uses of `team_sums`. Each instance of a template would have its own, and a team has only 48 kB.
constexpr int SUMS_AT_ONCE = 32;
INLINE float* warp_sums() {
    __shared__ float room[TEAM_THREADS / 32 * SUMS_AT_ONCE];
    return room;
}

// Sums over all lanes of the team, in a fixed order. `sums` is valid for the whole team afterwards.
template <int N> INLINE void team_sums(const Real (&values)[N], float* sums) {
    float* warps = warp_sums();
    UNROLL for (int first = 0; first < N; first += SUMS_AT_ONCE) {
        const int count = N - first < SUMS_AT_ONCE ? N - first : SUMS_AT_ONCE;
        UNROLL for (int n = 0; n < count; ++n) {
            float sum = values[first + n];
            UNROLL for (int reach = 16; reach; reach /= 2) sum += __shfl_down_sync(~0u, sum, reach);
            if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32 * SUMS_AT_ONCE + n] = sum;
        }
        __syncthreads();
        FOR_EACH(n, count) {
            float sum = 0;
            for (int warp = 0; warp < TEAM_THREADS / 32; ++warp) sum += warps[warp * SUMS_AT_ONCE + n];
            sums[first + n] = sum;
        }
        __syncthreads();
    }
}

// True for the last of `teams` teams to arrive, which then sees what the others wrote. Resets the counter.
INLINE bool arrives_last(int* counter, int teams) {
    __threadfence();
    __syncthreads();
    const bool last = __syncthreads_or(IS_LEADER && atomicInc((uint*)counter, teams - 1) == teams - 1);
    __threadfence();
    return last;
}

#else

#define INLINE static inline __attribute__((always_inline))
#define MEMBER INLINE
#define OUTLINED static __attribute__((noinline))
#define TEAM_LOCAL alignas(64)
#define UNROLL _Pragma("GCC unroll 96")
#define IS_LEADER true
#define FOR_EACH(i, count) for (int i = 0; i < (count); ++i)
#define FOR_ITEMS(i, count) for (int i = 0; i < (count); i += LANES)
#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C" __attribute__((visibility("default")))
#endif
#define KERNEL(name, Args)                                \
    OUTLINED void name##_team(const Args&, int, int);     \
    EXPORTED void name(const Args* args, Queue* queue) {  \
        work_through(*queue, *args, name##_team);         \
    }                                                     \
    OUTLINED void name##_team(const Args& args, int team, int round)

// Every thread of a launch takes teams from one queue, so any number of threads gives the same result.
struct Queue {
    void* yield_thread;
    int teams;
    int rounds;
    int taken;
    int finished;
};

template <class Args> INLINE void work_through(Queue& queue, const Args& args, void (*work)(const Args&, int, int)) {
    for (int job; (job = __atomic_fetch_add(&queue.taken, 1, __ATOMIC_RELAXED)) < queue.teams * queue.rounds;) {
        const int round = job / queue.teams;
        for (int spins = 1; __atomic_load_n(&queue.finished, __ATOMIC_ACQUIRE) < round * queue.teams; ++spins)
            if (spins % 4096 == 0) ((int (*)())queue.yield_thread)();
        work(args, job % queue.teams, round);
        __atomic_fetch_add(&queue.finished, 1, __ATOMIC_RELEASE);
    }
}

#define LANES 8
typedef float Real __attribute__((vector_size(4 * LANES)));
typedef int Int __attribute__((vector_size(4 * LANES)));
typedef short Shorts __attribute__((vector_size(2 * LANES)));
typedef Int Mask;

#define FOR_LANES(lane) UNROLL for (int lane = 0; lane < LANES; ++lane)
#define lane_of(value, lane) (value)[lane]
template <class T> INLINE T unaligned(const void* at) {
    T value;
    __builtin_memcpy(&value, at, sizeof value);
    return value;
}
INLINE Int items(int first) { return first + Int{0, 1, 2, 3, 4, 5, 6, 7}; }
INLINE Real to_real(Int value) { return __builtin_convertvector(value, Real); }
INLINE Int to_int(Real value) { return __builtin_convertvector(value, Int); }
INLINE Int bits_of(Real value) { return (Int)value; }
INLINE Real from_bits(Int bits) { return (Real)bits; }
INLINE bool any_lane(Mask mask) {
#ifdef __AVX__
    return __builtin_ia32_movmskps256((Real)mask);
#else
    int found = 0;
    FOR_LANES(lane) found |= mask[lane];
    return found;
#endif
}
INLINE float square_root(float value) { return __builtin_sqrtf(value); }
INLINE Real square_root(Real value) {
    FOR_LANES(lane) value[lane] = __builtin_sqrtf(value[lane]);
    return value;
}
INLINE Real load(const float* at) { return unaligned<Real>(at); }
INLINE Int load(const int* at) { return unaligned<Int>(at); }
INLINE Int load(const short* at) { return __builtin_convertvector(unaligned<Shorts>(at), Int); }
INLINE void store(float* at, Real value) { __builtin_memcpy(at, &value, sizeof value); }
INLINE void store(int* at, Int value) { __builtin_memcpy(at, &value, sizeof value); }
INLINE void store_first(short* at, Int value, int count) {
    const Shorts narrow = __builtin_convertvector(value, Shorts);
    if (count >= LANES) __builtin_memcpy(at, &narrow, sizeof narrow);
    else FOR_LANES(lane) if (lane < count) at[lane] = narrow[lane];
}
// Two neighbouring shorts in one load, the first in the low half.
INLINE Int gather_pair(const short* base, Int at) {
    Int pairs = {};
    FOR_LANES(lane) pairs[lane] = unaligned<int>(base + (uint)at[lane]);
    return pairs;
}
// Two neighbouring 32-bit words in one load.
INLINE void gather_words(const void* base, Int at, Int& first, Int& second) {
    typedef double Pairs __attribute__((vector_size(4 * LANES)));
    const auto pair = [&](int lane) { return unaligned<double>((const int*)base + (uint)at[lane]); };
    const Int a = (Int)Pairs{pair(0), pair(1), pair(4), pair(5)}, b = (Int)Pairs{pair(2), pair(3), pair(6), pair(7)};
    first = Int{a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]};
    second = Int{a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]};
}
// Any address will do.
INLINE void prefetch(const void* at) { __builtin_prefetch(at); }

INLINE void team_sync() {}
INLINE void team_count(int* base, Int at, Int amount) { FOR_LANES(lane) ((uint*)base)[(uint)at[lane]] += amount[lane]; }

template <int N> INLINE void team_sums(const Real (&values)[N], float* sums) {
    for (int n = 0; n < N; ++n) {
        const Real v = values[n];
        sums[n] = ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
    }
}

INLINE bool arrives_last(int* counter, int teams) {
    if (__atomic_add_fetch(counter, 1, __ATOMIC_ACQ_REL) < teams) return false;
    __atomic_store_n(counter, 0, __ATOMIC_RELAXED);
    return true;
}

#endif
