#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace kldiv {

/// Bad input. The message names the operation, the rule and the value received.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A row that is not a distribution. The fields let a caller name it in its own terms.
class RowError : public Error {
 public:
  struct Fault {
    char argument;      ///< 'p' or 'q'
    std::int64_t row;   ///< Counted over all leading axes, in row-major order
    std::string rule;   ///< "must sum to 1"
    std::string found;  ///< "sums to 412"
    std::string fits;   ///< "counts" or "logits" if the row could be meant as that, or empty
  };

  RowError(const std::string& operation, Fault fault);

  [[nodiscard]] const Fault& fault() const { return fault_; }

 private:
  Fault fault_;
};

}  // namespace kldiv
