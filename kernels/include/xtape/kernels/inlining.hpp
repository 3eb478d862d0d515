#pragma once

// Marks the inline code of a hot path. Where speed is not asked for, a copy of it at each operator
// would only slow the compiler: in an unoptimised build, and in the library's rules and solvers,
// whose time goes into the array ops that they call.
#if defined(__OPTIMIZE__) && !defined(XTAPE_NO_FORCED_INLINING)
#define XTAPE_INLINE [[gnu::always_inline]] inline
#else
#define XTAPE_INLINE inline
#endif
