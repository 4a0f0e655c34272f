// Symmetric 3x3 matrices, one in each lane.

struct Symmetric {
    Real diagonal[3];
    Real across[3];  // across[a] joins the two axes other than a
};

INLINE void add_outer(Symmetric& matrix, Real weight, const Real (&vector)[3]) {
    UNROLL for (int a = 0; a < 3; ++a) {
        const Real weighted = weight * vector[(a + 1) % 3];
        matrix.diagonal[(a + 1) % 3] += weighted * vector[(a + 1) % 3];
        matrix.across[a] += weighted * vector[(a + 2) % 3];
    }
}

INLINE void scale(Symmetric& matrix, Real factor) {
    UNROLL for (int a = 0; a < 3; ++a) matrix.diagonal[a] *= factor, matrix.across[a] *= factor;
}

INLINE void multiply(const Symmetric& matrix, const Real (&vector)[3], Real (&product)[3]) {
    UNROLL for (int a = 0; a < 3; ++a) {
        const int b = (a + 1) % 3, c = (a + 2) % 3;
        product[a] = matrix.diagonal[a] * vector[a] + matrix.across[c] * vector[b] + matrix.across[b] * vector[c];
    }
}

// Of a positive definite matrix.
INLINE Symmetric inverted(const Symmetric& matrix) {
    const Real *d = matrix.diagonal, *x = matrix.across;
    Symmetric result;
    UNROLL for (int a = 0; a < 3; ++a) {
        const int b = (a + 1) % 3, c = (a + 2) % 3;
        result.diagonal[a] = d[b] * d[c] - x[a] * x[a];
        result.across[a] = x[b] * x[c] - x[a] * d[a];
    }
    scale(result, 1.f / (d[0] * result.diagonal[0] + x[2] * result.across[2] + x[1] * result.across[1]));
    return result;
}

// In memory a matrix takes six planes that lie `pitch` apart.
INLINE Symmetric load_symmetric(const float* at, int64 pitch) {
    Symmetric matrix;
    UNROLL for (int a = 0; a < 3; ++a)
        matrix.diagonal[a] = load(at + a * pitch), matrix.across[a] = load(at + (3 + a) * pitch);
    return matrix;
}

INLINE void store_symmetric(float* at, int64 pitch, const Symmetric& matrix) {
    UNROLL for (int a = 0; a < 3; ++a)
        store(at + a * pitch, matrix.diagonal[a]), store(at + (3 + a) * pitch, matrix.across[a]);
}
