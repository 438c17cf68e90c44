"""Where the supported releases of NumPy give different answers. Compiled code follows the installed one."""

from __future__ import annotations

import numpy as np

_SINCE_2_6 = np.lib.NumpyVersion(np.__version__) >= "2.6.0.dev0"

# Before 2.4, `quantile` gave a Python number the type of the data before it worked out the ranks.
QUANTILE_CONVERTS_NUMBERS = np.lib.NumpyVersion(np.__version__) < "2.4.0"
# Earlier, `unwrap` took the differences in the array's own type, in which integers wrap.
UNWRAP_CONVERTS_FIRST = _SINCE_2_6
# Earlier, `ufunc.at` made an int64, a float64 or a complex128 of a Python number.
AT_KEEPS_NUMBERS_WEAK = _SINCE_2_6
# Earlier, it was `nan + nanj`, and not `inf + nanj` as from a division.
COMPLEX_RECIPROCAL_OF_ZERO_IS_INFINITE = _SINCE_2_6
# Earlier, `eig` and `eigvals` of a real matrix gave real arrays if no eigenvalue was complex.
EIGENVALUES_ARE_COMPLEX = np.linalg.eigvals([[1.0]]).dtype.kind == "c"
