# find_package, or stop with the line that installs the package.
macro(kldiv_require package version apt conda brew)
  find_package(${package} ${version} QUIET)
  if(NOT ${package}_FOUND)
    message(FATAL_ERROR "kldiv needs ${package} ${version}. Install it with one of:\n"
                        "  sudo apt-get install ${apt}\n"
                        "  conda install -c conda-forge ${conda}\n"
                        "  brew install ${brew}")
  endif()
endmacro()

# Exact sums and products rely on each operation being rounded as it is written.
add_library(kldiv_flags INTERFACE)
target_compile_options(kldiv_flags INTERFACE -ffp-contract=off -fno-math-errno -fno-trapping-math
                                             -Wall -Wextra -Wpedantic)
