// Arithmetic on lanes and on plain numbers alike.

INLINE Real splat(float value) { return value - Real{}; }
INLINE Int splat(int value) { return value - Int{}; }
template <class T> INLINE T lesser(T a, T b) { return a < b ? a : b; }
template <class T> INLINE T greater(T a, T b) { return a > b ? a : b; }
template <class T> INLINE T magnitude(T a) { return a < 0 ? -a : a; }
// NaN becomes `low`, so that a clamped position is always a safe index.
INLINE Real clamped(Real value, float low, float high) { return lesser(greater(value, splat(low)), splat(high)); }
INLINE Real where(Mask mask, Real value) { return mask ? value : Real{}; }
INLINE Real mix(Real a, Real b, Real share) { return a + share * (b - a); }

template <class T> INLINE Real gather(const T* base, Int at) {
    Real values = {};
    FOR_LANES(lane) lane_of(values, lane) = base[(uint)lane_of(at, lane)];
    return values;
}

// The natural logarithm of a positive number, to float precision.
INLINE Real logarithm(Real value) {
    const Int exponent = (bits_of(value) - 0x3f3504f3) >> 23;  // leaves a mantissa within a factor sqrt 2 of one
    const Real mantissa = from_bits(bits_of(value) - exponent * (1 << 23));
    const Real t = (mantissa - 1.f) / (mantissa + 1.f), s = t * t;
    return to_real(exponent) * 0.69314718f + t * (2.f + s * (0.66666667f + s * (0.39998f + s * 0.29231f)));
}

// Three numbers in [0, 1) that depend only on the key.
INLINE void random_triple(Int key, Real (&triple)[3]) {
    FOR_LANES(lane) {
        uint hash = lane_of(key, lane);
        hash = (hash ^ hash >> 16) * 0x21f0aaadu;
        hash = (hash ^ hash >> 15) * 0x735a2d97u;
        lane_of(key, lane) = hash ^ hash >> 15;
    }
    UNROLL for (int axis = 0; axis < 3; ++axis) triple[axis] = (to_real(key >> 10 * axis & 1023) + 0.5f) / 1024.f;
}

// Matrices are the top three rows of a 4x4, row by row.
template <class T> INLINE void map_point(const T* matrix, const Real (&point)[3], Real (&mapped)[3]) {
    UNROLL for (int row = 0; row < 3; ++row) {
        const T* m = matrix + 4 * row;
        mapped[row] = m[0] * point[0] + (m[1] * point[1] + (m[2] * point[2] + m[3]));
    }
}

INLINE void compose(const float* outer, const float* inner, float* product) {
    UNROLL for (int row = 0; row < 3; ++row) {
        const float* m = outer + 4 * row;
        UNROLL for (int c = 0; c < 4; ++c)
            product[4 * row + c] = m[0] * inner[c] + m[1] * inner[4 + c] + m[2] * inner[8 + c] + (c == 3 ? m[3] : 0);
    }
}

template <class T> INLINE void team_copy(const T& from, T& to) {
    team_sync();
    FOR_EACH(word, (int)sizeof(T) / 4) ((int*)&to)[word] = ((const int*)&from)[word];
    team_sync();
}
