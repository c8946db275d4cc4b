// The threads of a block in teams, each of which reduces one window or line. A team's size is a power of two. Its
// members are neighbours where its values are, and otherwise neighbouring threads belong to neighbouring teams.

struct Team {
    int size, spacing, member;
    index_t item;

    __device__ Team(int size, bool neighbours) : size(size) {
        const int thread = threadIdx.x, teams = THREADS / size;
        spacing = neighbours ? 1 : teams;
        member = neighbours ? thread & (size - 1) : thread / teams;
        item = index_t(blockIdx.x) * teams + (neighbours ? thread / size : thread & (teams - 1));
    }

    // Every thread of the block must come here, and every member gets the result.
    template <typename T, typename Combine>
    __device__ T reduce(T value, Combine combine) const {
        __shared__ T values[THREADS];
        if (size == 1) return value;
        const int thread = threadIdx.x;
        values[thread] = value;
        for (int half = size / 2; half; half /= 2) {
            __syncthreads();
            if (member < half) values[thread] = combine(values[thread], values[thread + half * spacing]);
        }
        __syncthreads();
        return values[thread - member * spacing];
    }
};

struct Add {
    template <typename T>
    __device__ T operator()(T a, T b) const {
        return a + b;
    }
};

// NaN wins.
struct Larger {
    template <typename T>
    __device__ T operator()(T a, T b) const {
        return a > b || a != a ? a : b;
    }
};
