// Reads back the text of pipelines. Malformed text throws a ValueError that names the line.
//
//   kernel reduce_4_8          (only in a list)
//   stages 1 shared 0
//   %0 = ...                   (see ir/text.h)
//   roots %7 %9 %3 %10 %11     the stores, the reductions' terms, the gate and the axes' sizes
//   axes p4 r8                 parallel, reduce or ordered, with the largest size
//   reductions add
#pragma once

#include <string>
#include <string_view>

#include "kernel/pipeline.h"

namespace gradine::internal {

/// The inverse of to_text, for a pipeline whose axes are numbered by position. Its stages are verified.
Pipeline parse_pipeline(std::string_view text);

struct NamedPipeline {
  std::string name;
  Pipeline pipeline;
};

/// A list as DEBUG=5 prints it. Empty lines, and lines that start with '#', may come before each pipeline.
std::vector<NamedPipeline> parse_pipelines(std::string_view text);

}  // namespace gradine::internal
