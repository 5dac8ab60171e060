// Self-contained pages, with charts as inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kldiv::cli {

std::string escape_html(std::string_view text);

// `body` is HTML; the title is text.
std::string html_page(std::string_view title, std::string_view body);

struct Series {
  std::string name;
  std::vector<double> x;
  std::vector<double> y;
};

// Points that are not finite are left out.
std::string line_chart(std::string_view title, std::string_view x_label,
                       const std::vector<Series>& series);

}  // namespace kldiv::cli
