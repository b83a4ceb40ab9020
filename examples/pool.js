// A kernel under test: 1D max and average pooling, with one bug. docs/exec.md finds it.
//
// poolcheck run -b 'exec:node examples/pool.js'

const description = {
  supports: {
    op: ["max", "avg"],
    rank: [1],
    dtype: ["float32"],
    count_include_pad: [false],
    divisor_override: [false],
    return_indices: [false],
  },
  version: process.version,
};

// JSON has no NaN and no infinity, so those are strings.
const SPECIAL = { nan: NaN, inf: Infinity, "-inf": -Infinity };
const decode = (value) => SPECIAL[value] ?? value;
const encode = (value) => Object.keys(SPECIAL).find((k) => Object.is(SPECIAL[k], value)) ?? value;

const maximum = (taps) => taps.reduce((a, b) => Math.max(a, b), Number.MIN_VALUE);
const average = (taps) => taps.reduce((a, b) => a + b, 0) / taps.length;

function pool(request) {
  if (!request.output_shape) return { error: "the pool is invalid" };
  const [batch, channels, length] = request.input_shape;
  const x = request.input.map(decode);
  const values = [];
  for (let plane = 0; plane < batch * channels; plane++) {
    for (let output = 0; output < request.output_shape[2]; output++) {
      const taps = [];
      for (let tap = 0; tap < request.kernel[0]; tap++) {
        const at = output * request.stride[0] + tap * request.dilation[0] - request.resolved_pads[0];
        if (at >= 0 && at < length) taps.push(x[plane * length + at]);
      }
      values.push(request.op === "max" ? maximum(taps) : average(taps));
    }
  }
  return { shape: request.output_shape, values: values.map(encode) };
}

console.log(JSON.stringify(description));
require("node:readline")
  .createInterface({ input: process.stdin })
  .on("line", (line) => console.log(JSON.stringify(pool(JSON.parse(line)))));
