/* The mass of an event's pair of muons, as C and as CUDA C. A row is a list of structs. */
#include <colxchg/lookup.h>

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

enum { PT, ETA, PHI, CHARGE };

COLXCHG_FUNCTION float real(colxchg_item muon, int32_t field) {
  return colxchg_float32(colxchg_field(muon, field));
}

/* False unless the event has exactly two muons, of opposite charge. */
COLXCHG_FUNCTION bool map_row(colxchg_item event, float *mass) {
  if (colxchg_is_null(event)) return false;
  const colxchg_range muons = colxchg_list(event);
  if (muons.length != 2) return false;
  const colxchg_item a = colxchg_at(muons, 0), b = colxchg_at(muons, 1);
  if (colxchg_int32(colxchg_field(a, CHARGE)) == colxchg_int32(colxchg_field(b, CHARGE)))
    return false;
  *mass = sqrtf(2 * real(a, PT) * real(b, PT) *
                (coshf(real(a, ETA) - real(b, ETA)) - cosf(real(a, PHI) - real(b, PHI))));
  return true;
}
