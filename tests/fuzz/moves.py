"""The steps that random NumPy programs are made of, as templates, each under the rule that judges it.

`{a|b}` is a choice. `$x` is the step's operand, `$v` its new name, and `writer.py` fills the other `$` words.
`{new SHAPE}`, `{mask SHAPE}` and `{at EXTENT; SHAPE}` are further arguments: data, bools and subscripts.
After ` ~ ` comes the scale of a step's rounding errors, where that is not the step itself on absolute values.
A template that NumPy rejects for its operands is mostly dropped, and now and then tests the error.
"""

from tests.fuzz import rules

_SCALE = "$x.max(initial=0)"

ELEMENTWISE = {
    rules.exact: """
        $x {+|-} $y
        $y {+|-} $x
        $x {<|<=|==|!=|>|>=} $y
        $x {&|^|<<|>>|%|//} $y
        $y {&|^|<<|>>|%|//} $x
        {-|+|~}$x
        np.{bitwise_or|gcd|lcm|fmod|copysign|nextafter|heaviside|logical_and|logical_or|logical_xor}($x, $y)
        np.{floor|ceil|trunc|rint|fix|fabs|conj|real|imag|spacing|bitwise_count|logical_not}($x)
        np.{isnan|isinf|isfinite|signbit|isposinf|isneginf|isreal|iscomplex|nan_to_num|round|copy}($x)
        np.{divmod($x, $y)|modf($x)|frexp($x)}[{0|1}]
        np.ldexp($x, {$k|-$k|200|{at 40; $x.shape}})
        np.{add|subtract}($x, $y, dtype=$dtype{|, casting='unsafe'})
        np.where($mask, $x, $y)
        np.where($x {>|!=} $y, {$x, $y|$y, $x|$x, $c})
        np.select([$mask, $x > $c], [$x, $y]{|, $c})
        np.choose({at 2; $x.shape}, [$x, $y], mode='{wrap|clip}')
        np.isin($x, {[1, 2, -3]|{new $k}}{|, invert=True})
        $x.astype($dtype)
        $x.astype($dtype).astype($x.dtype)
        np.{zeros_like($x)|ones_like($x, $dtype)|full_like($x, $c)|full($x.shape, $y)|array($x, $dtype)}
        $x + np.arange($x.shape[-1]{|, dtype=$dtype})
        $x - {$x.shape[$axis]|$x.size|len($x)}
        $x + np.{eye|tri}(*$x.shape[-2:], k={$k|-$k}, dtype=$x.dtype)
        $x - np.indices($x.shape)[$axis]
        $x - np.fromfunction(lambda *at: at[0] - at[-1], $x.shape, dtype=int)
        np.{isclose|allclose}($x, $y, rtol={0|0.5}, atol={0|1}{|, equal_nan=True})
        np.piecewise($x, [$x > 1, $mask], [np.logical_not, 2{|, 1}])
    """,
    rules.either_zero: "np.{maximum|minimum|fmax|fmin}($x, $y)",
    rules.clip: "{np.clip($x, $c, $y)|np.clip($x, None, $y)|$x.clip($y)|np.clip($x, -1, 2)}",
    rules.product: """
        $x * $y
        $y * $x
        $x * $x
        {np.square($x)|$x ** 2} ~ $x * $x
    """,
    rules.exact_if_real: """
        {$x / $y|$y / $x}
        {abs|np.sign|np.sqrt|np.reciprocal}($x)
    """,
    rules.function: """
        np.{exp|log|log2|log10|sin|cos|tan|sinh|cosh|tanh|cbrt|deg2rad|rad2deg|angle}($x)
        np.{arcsin|arccos|arctan|arcsinh|arccosh|arctanh}($x)
        np.{arctan2|hypot}($x, $y)
        special.{erf|expit}($x.real)
    """,
    rules.power: "{$x ** $y|$x ** $c|$c ** $x|np.float_power($x, $y)|np.exp2($x)}",
    rules.against_terms: "np.{logaddexp($x, $y)|logaddexp2($x, $y)|log1p($x)|expm1($x)}",
    rules.formula: "$x * $y {+|-} $z ~ $x * $y + $z",
}

VIEWS = {
    rules.exact: """
        $x[$region]
        $x[$region]
        $x[$region]
        $x[$along$slice]
        $x[{None|..., None|:, None|...}]
        $x.{T|mT|real|imag|ravel()|flatten()|copy()|squeeze()|transpose($order)|swapaxes($axis, -1)}
        $x.reshape({-1|-1, $x.shape[-1]|$x.shape[::-1]|len($x), -1|-1, 1|{2|3|4}, -1|-1, {2|3|4}})
        np.{flip($x, $axes)|moveaxis($x, $axis, 0)|expand_dims($x, $axis)|atleast_2d($x)|atleast_3d($x)}
        np.{rot90($x, $k)|diagonal($x, {$k|-$k}, -1, 0)|asarray($x)|ascontiguousarray($x)|fliplr($x)}
        np.broadcast_to($x, ({$k|$n}, *$x.shape))
        np.lib.stride_tricks.sliding_window_view($x, {1|2|3}, $axis)
        np.array_split($x, {2|3|[1, -1]}, $axis)[{0|1|-1}]
        np.{rollaxis($x, $axis)|flipud($x)|atleast_1d($x)|unstack($x[:3])[-1]|matrix_transpose($x)}
        np.{hsplit|vsplit|dsplit|split}($x, {1|2|[1, 3]})[{0|-1}]
        np.broadcast_arrays($x, $y)[{0|1}].copy()
        $x{|.copy()}.view($dtype)
    """
}

ARRANGING = {
    rules.exact: """
        np.concatenate([$x, {$x|$same|$x[$along$slice]|$same, $x}], axis=$axis)
        np.{stack([$x, $same], $axis)|append($x, $y)|concatenate([$x, $same], axis=None)}
        np.{hstack|vstack|dstack|column_stack|block|array}([$x, $same])
        np.pad($x, {$k|(1, 2)|($k, 0)}{|, constant_values=$c|, '{edge|reflect|symmetric|wrap}'})
        np.{roll($x, {$k|-$k|$n}{|, $axis})|fft.fftshift($x)|fft.ifftshift($x, $axis)}
        np.{tile($x, {$k|(2, 1)|(1, 3)})|repeat($x, $k{|, $axis})|resize($x, ($k, $n))}
        np.{tril|triu}($x, {$k|-$k})
        np.{diag($x[:40], {$k|-$k})|diagflat($x.flatten()[:9], $k)|identity($k, $dtype)}
        $x[np.{ix_({at len($x); $k}, {at $x.shape[-1]; $n})|diag_indices(min($x.shape), $x.ndim)}]
        $x[np.unravel_index(abs({at $x.size - 1; $n}), $x.shape)]
        np.ravel_multi_index(({at 9; $n}, {at 9; $n}), (4, 5), '{wrap|clip}')
        np.{flatnonzero($x)|nonzero($x)[-1]}.{sum()|max(initial=0)}
        np.{delete($x, {$k|-1|[0, 2]|slice(1, None, 2)}, $axis)|insert($x, {$k|-1}, $c, $axis)}
        np.{diff($x, $k, $axis)|diff($x, axis=$axis, prepend=$c)|ediff1d($x)}
        $x[$along{1:] - $x[$along:-1]|2:] + $x[$along:-2]|::-1] - $x}
        $x[$along{at $x.shape[$axis]; {$n|$k|(2, $k)|()}}]
        $x[{at len($x); $n}, {|..., }{at $x.shape[-1]; $n}]
        $x[{[0, -1, 0]|np.arange(len($x))[::-1]|np.arange(len($x)) // 2|$x.argmax() % len($x)}]
        np.take($x, {at $x.shape[$axis]; $n}{|, $axis}{||, mode='wrap'|, mode='clip'})
        np.take_along_axis($x, {{at $x.shape[$axis]; $x.shape}|$x.argmax($axis, keepdims=True)}, $axis)
        np.{add|subtract|less}.outer($x, {new $k})
        np.meshgrid($x.ravel()[:40], {new $n}{|, indexing='ij'})[{0|1}]
        np.{searchsorted(np.arange(-2, 4), $x.real{|, 'right'})|digitize($x, [-1, 0, 2.5]{|, True})}
        np.{bincount(abs({at 5; $n}), minlength=$k)|histogram($x.real, [-2, 0, 1, 4])[0]}
    """
}

REDUCTIONS = {
    rules.exact: """
        np.{any|all|count_nonzero}($x, axis=$axes$keep)
        np.{argmax|argmin|argmax|nanargmax|nanargmin}($x{|, $axis|, $axis}$keep)
        np.{cumsum|nancumsum}($x{|, $axis|, $axis})
        np.cumulative_sum($x, axis=$axis{|, include_initial=True})
        np.{subtract|bitwise_xor|bitwise_and|logical_or|gcd}.{reduce|accumulate}($x, $axis)
        np.array_equal($x, $same)
    """,
    rules.only_real: "np.{cumprod($x, $axis)|nancumprod($x, $axis)|vander($x.flatten(), $k)}",
    rules.either_zero: """
        np.{max|min|max|nanmax|nanmin|ptp}($x, axis=$axes$keep)
        $x.{max|min}($axes, initial={0|3}{|, where=$mask})
        $x - $x.{max|min}($axes, keepdims=True)
        np.{maximum|fmin}.{accumulate($x, $axis)|reduceat($x, [0, 1, 0], $axis)}
        $x[$mask].{max|min}(initial=1)
    """,
    rules.total: """
        $x.sum($axes$keep)
        $x.sum($axes$keep)
        np.{nansum($x, $axes)|sum($x, $axes, where=$mask)|trace($x)|add.reduceat($x, [0, 1], $axis)}
        $x.sum($axes, dtype='{float64|complex128}')
        $x[$mask].sum()
        $x - $x.sum($axes, keepdims=True) ~ $x + $x.sum($axes, keepdims=True)
    """,
    rules.mean: "{$x.mean($axes$keep)|np.nanmean($x, $axes)|$x[$mask].mean()}",
    rules.many_factors: "np.{prod|nanprod}($x, $axes$keep)",
    rules.formula: f"""
        np.{{var|nanvar}}($x, $axes, ddof={{0|1}}$keep) ~ 8 * $x.max($axes, initial=0$keep) ** 2
        np.{{std|nanstd}}($x, $axes$keep) ~ 2 * $x.max($axes, initial=0$keep)
        np.linalg.norm($x, {{None|1|np.inf}}, $axis$keep)
        np.{{gradient($x, axis=$axis)|interp($x, [-2, 0, 3], [1, 3, 2])}} ~ 4 * {_SCALE} + 4
        np.average($x, $axis, weights=np.arange($x.shape[$axis]) + 1.0)
        np.linalg.{{matrix_norm($x, ord={{'fro'|1|-np.inf}})|vector_norm($x, axis=$axes)}}
        np.cov($x[:9], ddof=0) ~ 8 * {_SCALE} ** 2
        np.linspace($x, $same, $k{{|, endpoint=False}}) ~ 2 * ({_SCALE} + $same.max(initial=0))
        np.cross($x[..., [2, 0, 1]], $same[..., -3:]) ~ 2 * {_SCALE} * $same.max(initial=0)
        np.{{trapezoid($x, axis=$axis)|polyval([2, 1, 3], $x)}}
    """,
}

ORDER = {
    rules.exact: """
        np.{argsort($x.real, {$axis|None}, stable=True)|sort($x.real, $axis, 'stable')}
        np.lexsort(($x.real, {$same.real|$mask}), $axis)
        np.unique($x.real, True, True, True{||, equal_nan=False|, $axis})[{1|2|3}]
        np.isin($x, {$same|{new 70}})
        np.{repeat($x, abs({at 3; $x.shape[$axis]}), $axis)|compress({mask $x.shape[$axis]}, $x, $axis)}
        np.{delete($x, {at $x.shape[$axis]; $k}, $axis)|extract($mask, $x)|argwhere($x)}
        np.atleast_1d($x)[{np.atleast_1d($x).real > 0|..., {mask $x.shape[-1]}}]
        np.{packbits($mask|unpackbits(np.packbits($mask)}{|, $axis|, bitorder='little'})
        np.{trim_zeros($x.ravel('F'))|insert($x, {at $x.shape[$axis]; $k}, $c, $axis)}
        np.apply_along_axis({np.flip|np.argmax|np.diag}, $axis, $x.real)
        $x.flat[{$k|-1|$slice|{at $x.size; $n}}]
    """,
    rules.either_zero: """
        np.sort($x.real{|, $axis|, None}){||[..., $k]}
        np.take_along_axis($x.real, $x.real.argsort($axis), $axis)
        np.partition($x.real, {$k|[$k, -1]}, $axis).take($k, $axis)
        np.take_along_axis($x.real, $x.real.argpartition(-$k, $axis), $axis).take(-$k, $axis)
        np.median({$x.real, $axes$keep|$x.real, $axes$keep|$x.real[$mask]})
        np.{|nan}quantile($x.real, {0.25|1|[0.5, 0, 0.9]}, $axes{||, method='{lower|nearest|hazen}'}$keep)
        np.{unique($x.real)|{union|intersect|setdiff|setxor}1d($x.real, $same.real)}
    """,
    rules.formula: f"np.nanmedian($x.real, $axes$keep) ~ {_SCALE}",
}

PRODUCTS = {
    rules.total: """
        $x @ {new ($x.shape[-1], $n)}
        $x @ {new ($n, $x.shape[-1])}.T
        {new ($n, $x.shape[-2])} @ $x
        {$x @ {new $x.shape[-1]}|{new $x.shape[-2]} @ $x|$x @ $x.mT|$x.mT @ $same}
        $x @ {new (*$x.shape[:-2], $x.shape[-1], $k)}
        np.{dot($x, {new ($x.shape[-1], $k)})|inner($x, {new ($n, $x.shape[-1])})|outer($x, {new $k})}
        np.{vdot($x, $same)|vecdot($x, $same, axis=$axis)|kron($x, {new (2, $k)})}
        np.{matvec($x, {new $x.shape[-1]})|vecmat({new $x.shape[-2]}, $x)}
        np.tensordot($x, {new ($k, $x.shape[$axis])}, ($axis, 1))
        np.einsum('{...i,...i->...|i...,i...->i|...ij,...kj->...ik|ij...,ik...->kj}', $x, $same)
        np.{convolve|correlate}($x.ravel(), {new {$k|5}}, '{full|same|valid}')
    """,
    rules.formula: """
        np.einsum('...i,ij,j->...', $x, {new ($x.shape[-1], $n)}, {new $n})
        np.linalg.multi_dot([$x, {new ($x.shape[-1], $k)}, {new ($k, $n)}])
        np.einsum('...i,jk->...k', $x, {new ($k, $n)})
    """,
}

# Small square matrices that are far from singular, whatever `$x` holds. The second is positive definite.
_CORNER = "np.sign($x.real[..., :$k + 1, :$k + 1])"
_REGULAR = f"({_CORNER} + 6 * np.eye($k + 1)[::-1])"
_DEFINITE = f"({_CORNER} + 6 * np.eye($k + 1))"

LIBRARIES = {
    rules.exact: """
        special.{j0|i0e|erfinv|dawsn|gamma}($x.real)
        special.{airy($x.real)[1]|sici($x)[0]|wofz($x)|jv($k, $x)|beta($x.real, $y.real)}
        np.linalg.svd(np.sign($x.real[..., :40, :40]))[{0|1|-1}]
    """,
    rules.normwise: f"""
        np.linalg.{{inv|det|pinv}}({_REGULAR})
        np.linalg.{{slogdet({_REGULAR})[{{0|1}}]|matrix_power({_REGULAR}, -2)|cond({_REGULAR}{{|, 1}})}}
        np.linalg.{{svdvals|eigvalsh}}({_CORNER})
        np.linalg.qr(np.sign($x.real[..., :40, :40]))[{{0|1}}]
        np.linalg.lstsq({_REGULAR}, $same[..., :$k + 1, 0])[{{0|2|3}}]
        np.linalg.solve({_REGULAR}, $same[..., :$k + 1, :{{1|2|9}}])
        np.linalg.{{cholesky({_DEFINITE}{{|, upper=True}})|eigh({_DEFINITE})[{{0|1}}]}}
        np.fft.{{fft|ifft|rfft|ihfft}}($x, {{None|None|$n}}, $axis{{|, 'ortho'|, 'forward'}})
        np.fft.{{irfft|hfft}}($x, {{None|$n if $x.size else None}}, $axis{{|, 'ortho'|, 'forward'}})
        np.fft.{{fft2|ifftn|rfftn|irfft2}}($x)
    """,
}

# `$x` is written, and `$v` is the same array.
WRITES = {
    rules.exact: """
        $x[...] = {$y|$same|$x[::-1]|$x.T}
        $x[$region] {=|=|+=|-=} {$c|$same[$region]|$x[$region][::-1]|{new $x[$region].shape}}
        $x[$along{1:] {=|+=} $x[$along:-1]|:-1] {=|-=} $x[$along1:]}
        $v = $x; $v {+=|-=|+=|^=|//=|%=} $y
        $x[$mask] {=|+=} {$c|$same[$mask]}
        $x[$x {>|==} $c] = $c
        $x[$along{at $x.shape[$axis]; $n}] {=|+=} $c
        $x[{at len($x); $n}] {=|+=} {new ($n, *$x.shape[1:])}
        $x[{at len($x); $n}, {at $x.shape[1]; $n}] = {$c|{new ($n, *$x.shape[2:])}}
        np.{add|subtract}.at($x, {at len($x); $n}, {$c|{new ($n, *$x.shape[1:])}})
        np.{add|subtract}({$x|$same}, $y, out=$x{|, where=$mask}{|, casting='unsafe'})
        np.{negative($same, out=$x)|copyto($x, $y{|, where=$mask})|putmask($x, $mask, $c)}
        {$x.fill($c)|np.fill_diagonal($x, $c)|np.put($x, {at $x.size; $k}, $c)|np.cumsum($x, $axis, out=$x)}
        np.place($x, $mask, $c)
        $x.flat[{$k|$slice|{at $x.size; $n}}] = {$c|{new $k}}
        np.put_along_axis($x, {at $x.shape[$axis]; $x.shape}, {$c|$same}, $axis)
    """,
    rules.either_zero: """
        np.{maximum.at($x, {at len($x); $n}, $c)|clip($x, -1, 2, out=$x)}
        $x.real{|[$region]}.sort({|0})
    """,
}


def listed(table):
    return [(rule, line.strip()) for rule, text in table.items() for line in text.strip().splitlines()]


READING = [listed(table) for table in (ELEMENTWISE, VIEWS, ARRANGING, REDUCTIONS, ORDER, PRODUCTS, LIBRARIES)]
WRITING = listed(WRITES)
GROUPS = [*READING, WRITING, READING[0], WRITING, READING[0], *READING[1:4]]
