/* The ports of @top@. This is C99 and C++; link with -lm.
 *
 * A frame's codes lie by row, then column, then channel. Each takes CODE_BYTES, with the low byte first.
 * FRAME_BYTES counts the codes alone, and PADDED_BYTES the whole beats that hold them.
 * real value = (code - zero point) * scale, where element i takes entry i % UNITS of ZERO_POINTS and SCALES.
 */
#ifndef @NAME@_TOP_H
#define @NAME@_TOP_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#define @NAME@_CLOCK_HZ @hz@
#define @NAME@_CYCLES_PER_FRAME @cycles@
@classes@@weights@@ports@
#endif
