# Zion's forerunner: eight P100s on one host. Published figures are from the same talk as Zion's.
name: big-basin
cpus:
  count: {assumed: 2}
  topology: {assumed: full-mesh}
  memory: {assumed: 128GB}
  memory_bandwidth: {assumed: 75GB/s}
  power: {assumed: 125W}
  idle_power: {assumed: 40W}
  links: {assumed: 2}
  link_bandwidth: {assumed: 20.8GB/s}
accelerators:
  count: {published: 8}
  topology: {published: hybrid-cube-mesh}
module:
  memory: {published: 16GB}
  memory_bandwidth: {assumed: 732GB/s}
  flops: {assumed: 21TFLOPS}
  power: {assumed: 300W}
  links: {published: 4}
  link_bandwidth: {published: 20GB/s}
pcie:
  switches: {assumed: 4}
  cpus_each: {assumed: 1}
  accelerators_each: {assumed: 2}
  linked: {assumed: false}
  bandwidth: {assumed: 15.75GB/s}
nics:
  count: {assumed: 1}
  attached_to: {assumed: cpus}
  bandwidth: {assumed: 100Gbit}
  latency: {assumed: 2us}
latency: {assumed: 0.5us}
