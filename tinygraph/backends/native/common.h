/* What the runtime and every generated step share. It includes no system header, so that a step builds quickly. */
typedef long long number;
#define INLINE static inline __attribute__((always_inline))

/* One product that passes over the rows of a matrix M. u has a number for each row, and v is as long as a row.
   There are `count` of each: element (k, i) of u is u[k * u_next + i * u_step], and the v's lie end to end. */
enum kind { DOT /* u = M v */, COMBINE /* v = u M */, UPDATE /* M += alpha u' v */ };
struct term { enum kind kind; number count; double alpha; void *u; number u_next, u_step; void *v; };
enum { MOST_VECTORS = 32 };

/* `parts` cuts the rows for the threads. `spare` has room for each part's own sums of every COMBINE. */
struct sweep { void *matrix; number rows, columns, parts, backwards; void *spare; number count; struct term *terms; };

typedef void job(void *data, number part);
struct runtime {
    void (*sweep_float)(struct sweep *), (*sweep_double)(struct sweep *), (*run_parts)(job *, void *, number);
};

/* Arithmetic on subnormal numbers is many times slower, so results that small become 0 while a step runs. */
#ifdef __x86_64__
INLINE unsigned flush_to_zero(void) {
    const unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8000);
    return mode;
}
INLINE void restore_mode(unsigned mode) { __builtin_ia32_ldmxcsr(mode); }
#else
INLINE unsigned flush_to_zero(void) { return 0; }
INLINE void restore_mode(unsigned mode) { (void)mode; }
#endif
