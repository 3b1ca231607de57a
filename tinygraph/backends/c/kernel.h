/* What every kernel starts with. It includes no system header, so that a kernel builds quickly. */
typedef long long number;
#define INLINE static inline __attribute__((always_inline))
#define SMALLER(a, b) ((a) < (b) ? (a) : (b))
#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif
#ifdef WITHOUT_MINGW
#include "without_mingw.h"
#endif

/* A kernel knows no size and no address: those arrive in `pointers` and `numbers`. It does its part,
   from `start` up to `stop`, of some range that the threads divide. It returns 0, or 1 for a bad index.
   A kernel that answers a question returns 1 for yes. */
#define KERNEL(name) EXPORT int name(char *const *pointers, const number *numbers, number start, number stop)
