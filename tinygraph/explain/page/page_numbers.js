// Runs a formula of scalars again when one of its values is changed. The names are those of
// ops/scalar.py. What is missing here is looked up in Math.
const softplus = x => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
const roundAway = x => Math.trunc(x) + Math.sign(x) * (Math.abs(x - Math.trunc(x)) >= 0.5);
const zeroLike = x => x < 0 || Object.is(x, -0) ? -0 : 0;

// The remainder is exact, and has the sign of b. a - b*floor(a/b) would round: 1/0.1 gives 10.
function mod(a, b) {
  const rest = a % b;
  if (rest === 0) return zeroLike(b);
  return (rest < 0) === (b < 0) ? rest : rest + b;
}

function floorDivide(a, b) {
  if (b === 0) return a / b;
  const rest = a % b, isAcrossZero = rest !== 0 && (rest < 0) !== (b < 0);
  const quotient = (a - rest) / b - isAcrossZero;
  if (quotient === 0) return zeroLike(a / b);
  return Math.floor(quotient) + (quotient - Math.floor(quotient) > 0.5);
}

// erfc(x) is exp(-x²) over this, for x from 2 on. The continued fraction is taken from its far end.
function tailDivisor(x) {
  let fraction = x;
  for (let k = 100; k > 0; k--) fraction = x + k / 2 / fraction;
  return Math.sqrt(Math.PI) * fraction;
}

const logErfc = x => x >= 2 ? -x * x - Math.log(tailDivisor(x)) : Math.log1p(-erf(x));

function erfc(x) {
  if (Math.abs(x) < 2) return 1 - erf(x);
  if (x < 0) return 2 - erfc(-x);
  return Math.exp(-x * x) / tailDivisor(x);
}

function erf(x) {
  if (!(Math.abs(x) < 2)) return 1 - erfc(x);
  let total = 0;  // Taylor's series
  for (let k = 0, term = x; k < 40; k++, term *= -x * x / k) total += term / (2 * k + 1);
  return total * 2 / Math.sqrt(Math.PI);
}

const OPS = {
  add: (a, b) => a + b, sub: (a, b) => a - b, mul: (a, b) => a * b, true_div: (a, b) => a / b,
  pow: (a, b) => a === 1 || a === -1 && Math.abs(b) === Infinity ? 1 : a ** b,
  int_div: floorDivide, mod, neg: x => -x, sqr: x => x * x, inv: x => 1 / x,
  exp2: x => 2 ** x, sigmoid: x => 1 / (1 + Math.exp(-x)), softplus, erf, erfc,
  log1mexp: x => x > -Math.LN2 ? Math.log(-Math.expm1(x)) : Math.log1p(-Math.exp(x)),
  log_erfc: logErfc, log_half_erfc: x => x < 0 ? Math.log1p(-erfc(-x) / 2) : logErfc(x) - Math.LN2,
  arcsin: Math.asin, arccos: Math.acos, arctan: Math.atan, arctan2: Math.atan2,
  arcsinh: Math.asinh, arccosh: Math.acosh, arctanh: Math.atanh,
  maximum: Math.max, minimum: Math.min, sgn: x => x === 0 ? 0 : Math.sign(x), switch: (c, a, b) => c !== 0 ? a : b,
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
  if (dtype === "float16") return Math.f16round(x);
  if (dtype === "float64") return Number(x);
  if (!Number.isFinite(Number(x))) return 0;  // as an integer divided by 0 gives
  const bits = Number(dtype.match(/\d+/)), whole = BigInt(Math.trunc(x));
  return Number(dtype.startsWith("u") ? BigInt.asUintN(bits, whole) : BigInt.asIntN(bits, whole));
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
function written(x, dtype = "float64") {
  if (dtype === "bool") return x ? "True" : "False";
  if (dtype.includes("int")) return String(x);
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "nan" : x > 0 ? "inf" : "-inf";
  if (Object.is(x, -0)) return "-0";
  // Exactly halfway, Python takes the even digit, and JavaScript the larger one.
  const tie = x.toExponential(40).match(/^(-?\d\.\d{4}[02468])50*(e.*)/);
  const rounded = tie ? Number(tie[1] + tie[2]) : Number(x.toPrecision(6));
  const [digits, exponent] = rounded.toExponential(5).split("e").map(Number);
  if (exponent >= -4 && exponent < 6) return String(rounded);
  return `${digits}e${exponent < 0 ? "-" : "+"}${String(Math.abs(exponent)).padStart(2, "0")}`;
}
