// Runs a formula of scalars again when one of its values is changed. The names are those of
// ops/scalar.py. What is missing here is looked up in Math.
const softplus = x => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
const roundAway = x => Math.sign(x) * Math.round(Math.abs(x));

function erfc(x) {
  if (Math.abs(x) < 2) return 1 - erf(x);
  if (x < 0) return 2 - erfc(-x);
  let fraction = x;  // a continued fraction, from its far end
  for (let k = 100; k > 0; k--) fraction = x + k / 2 / fraction;
  return Math.exp(-x * x) / Math.sqrt(Math.PI) / fraction;
}

function erf(x) {
  if (!(Math.abs(x) < 2)) return 1 - erfc(x);
  let total = 0;  // Taylor's series
  for (let k = 0, term = x; k < 40; k++, term *= -x * x / k) total += term / (2 * k + 1);
  return total * 2 / Math.sqrt(Math.PI);
}

const OPS = {
  add: (a, b) => a + b, sub: (a, b) => a - b, mul: (a, b) => a * b, true_div: (a, b) => a / b,
  pow: (a, b) => a === 1 ? 1 : a ** b, int_div: (a, b) => Math.floor(a / b),
  mod: (a, b) => a - b * Math.floor(a / b), neg: x => -x, sqr: x => x * x, inv: x => 1 / x,
  exp2: x => 2 ** x, sigmoid: x => Math.exp(-softplus(-x)), softplus, erf, erfc,
  arcsin: Math.asin, arccos: Math.acos, arctan: Math.atan, arctan2: Math.atan2,
  arcsinh: Math.asinh, arccosh: Math.acosh, arctanh: Math.atanh,
  maximum: Math.max, minimum: Math.min, sgn: Math.sign, switch: (c, a, b) => c !== 0 ? a : b,
  round_half_away_from_zero: roundAway,
  round_half_to_even: x => Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x),
  lt: (a, b) => a < b, le: (a, b) => a <= b, gt: (a, b) => a > b, ge: (a, b) => a >= b,
  eq: (a, b) => a === b, neq: (a, b) => a !== b,
  and: (a, b) => a & b, or: (a, b) => a | b, xor: (a, b) => a ^ b,
  isnan: Number.isNaN, isinf: x => Math.abs(x) === Infinity,
};

function functionOf({ op, dtype }) {
  if (op === dtype) return x => x;  // a cast
  if (op === "invert") return dtype === "bool" ? x => !x : x => ~x;
  return OPS[op] ?? Math[op];
}

function converted(x, dtype) {
  if (dtype === "bool") return Number(Number(x) !== 0);
  if (dtype === "float32") return Math.fround(x);
  return dtype.startsWith("float") ? Number(x) : Math.trunc(x);
}

// The value of each cell of the program. An input's number is the text in its field.
function run(program) {
  const values = [];
  for (const cell of program) {
    const value = cell.op ? functionOf(cell)(...cell.operands.map(place => values[place])) : cell.number;
    values.push(converted(value, cell.dtype));
  }
  return values;
}

// Six digits, as the printed derivation has them.
function written(x) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "nan" : x > 0 ? "inf" : "-inf";
  const [digits, exponent] = x.toExponential(5).split("e").map(Number);
  if (exponent >= -4 && exponent < 6) return String(Number(x.toPrecision(6)));
  return `${digits}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
}
