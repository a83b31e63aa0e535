// A tile of registers as separate variables, which no compiler has to prove that it may keep out of memory.
#pragma once

#include <optional>

#include "codegen/c_speller.h"

namespace gradine::internal {

class CRegisters {
 public:
  /// Of the listing's memory at `position`. Nothing unless that is registers, and only used at constant indices.
  static std::optional<CRegisters> split(const Listing& listing, int position, std::string_view name);

  /// The variables, by their first element. They are as wide as the widest accesses.
  const std::map<int64_t, CExpression>& variables() const { return variables_; }

  /// The variable that is just these elements, or null.
  const CExpression* whole(int64_t first, int width) const;
  CExpression read(CSpeller& speller, int64_t first, int width) const;
  /// Assignments, without their semicolons. Unless it fills one variable, `value` is spelled once for each lane.
  std::vector<std::string> write(CSpeller& speller, int64_t first, const CExpression& value) const;

 private:
  CExpression element(CSpeller& speller, int64_t index) const;

  std::map<int64_t, CExpression> variables_;
};

/// The elements that a kLoad or a kStore covers.
int access_width(const Listing& listing, const Instruction& access);

}  // namespace gradine::internal
