/* The masses of muon_pairs.py, as C and as CUDA C. The result is a list of float32. */
#include <colxchg/results.h>

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

enum { PT, ETA, PHI, CHARGE };

typedef struct muon {
  float pt, eta, phi;
  int32_t charge;
} muon;

COLXCHG_FUNCTION muon muon_at(colxchg_range muons, int64_t index) {
  const colxchg_item item = colxchg_at(muons, index);
  const muon found = {
      colxchg_float32(colxchg_field(item, PT)), colxchg_float32(colxchg_field(item, ETA)),
      colxchg_float32(colxchg_field(item, PHI)), colxchg_int32(colxchg_field(item, CHARGE))};
  return found;
}

COLXCHG_FUNCTION bool is_good(muon one) { return one.pt > 8 && fabs((double)one.eta) < 2.1; }

COLXCHG_FUNCTION void map_row(colxchg_item event, colxchg_slot masses) {
  if (colxchg_is_null(event)) {
    colxchg_put_null(masses);
    return;
  }
  const colxchg_range muons = colxchg_list(event);
  for (int64_t i = 0; i < muons.length; i++) {
    const muon a = muon_at(muons, i);
    for (int64_t j = i + 1; is_good(a) && j < muons.length; j++) {
      const muon b = muon_at(muons, j);
      if (is_good(b) && a.charge != b.charge)
        colxchg_put_float32(colxchg_append(masses),
                            sqrtf(2 * a.pt * b.pt * (coshf(a.eta - b.eta) - cosf(a.phi - b.phi))));
    }
  }
}
