# Facebook's large-memory training server. Published figures are from its talk at Hot Chips 31.
# Memory, power and links are for one CPU or one module. Bandwidths are one way.
name: zion
cpus:
  count: {published: 8}
  topology: {published: twisted-hypercube}
  memory: {assumed: 250GB}
  memory_bandwidth: {assumed: 125GB/s}
  power: {published: 100W}
  idle_power: {assumed: 30W}
  links: {published: 3}
  link_bandwidth: {assumed: 20.8GB/s}
accelerators:
  count: {published: 8}
  # Zion allows any topology that can do allreduce and all-to-all.
  topology: {assumed: full-mesh}
# An OCP accelerator module, of any vendor.
module:
  memory: {assumed: 25GB}
  memory_bandwidth: {assumed: 1TB/s}
  flops: {assumed: 50TFLOPS}
  power: {published: 200W}
  links: {assumed: 7}
  link_bandwidth: {assumed: 25GB/s}
pcie:
  switches: {published: 4}
  cpus_each: {published: 2}
  accelerators_each: {published: 2}
  linked: {published: true}
  # Sixteen lanes are published; their generation, the third, is assumed.
  bandwidth: {assumed: 15.75GB/s}
nics:
  count: {assumed: 8}
  attached_to: {published: cpus}
  bandwidth: {assumed: 100Gbit}
  latency: {assumed: 2us}
latency: {assumed: 0.5us}
