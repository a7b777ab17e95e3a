// The constants of Fourier transforms.
#pragma once

#include <complex>
#include <cstdint>
#include <numbers>

namespace jaxe {

// exp(2 pi i turns / whole), exact at the quarter turns.
inline std::complex<double> root_of_unity(int64_t turns, int64_t whole) {
  const int64_t quarters = (turns % whole + whole) % whole * 4;
  const double angle =
      std::numbers::pi / 2 * static_cast<double>(quarters % whole) / static_cast<double>(whole);
  std::complex<double> root = std::polar(1.0, angle);
  for (int64_t i = 0; i < quarters / whole; ++i) root = {-root.imag(), root.real()};
  return root;
}

}  // namespace jaxe
