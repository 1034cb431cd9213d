#pragma once

namespace dyseg {

constexpr const char* kReportStyle = R"(
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2330; --faint: #667085; --line: #e3e6ec }
@media (prefers-color-scheme: dark) {
  :root { --page: #12151b; --card: #1b2029; --ink: #e7eaf0; --faint: #98a2b3; --line: #2d3442 }
}
body { margin: 0; background: var(--page); color: var(--ink); font: 14px/1.45 system-ui, sans-serif }
main { max-width: 1180px; margin: auto; padding: 28px 20px 48px; font-variant-numeric: tabular-nums }
h1 { margin: 0; font-size: 26px }
h2 { margin: 32px 0 0; font-size: 18px }
p { margin: 2px 0 12px; color: var(--faint); overflow-wrap: anywhere }
i { display: inline-block; width: 10px; height: 10px; margin-right: 6px; border-radius: 3px }
figure { margin: 0 }
figcaption { color: var(--faint); overflow-wrap: anywhere }
figcaption b { margin-right: auto; padding-right: 10px; color: var(--ink) }
.card, .case { padding: 14px 16px; border: 1px solid var(--line); border-radius: 10px; background: var(--card) }
.card { overflow-x: auto }
.card figcaption { display: flex; flex-wrap: wrap; gap: 0 14px }
.tiles, .charts, .cases, .case { display: grid; gap: 14px }
.tiles { grid-template-columns: repeat(auto-fit, minmax(130px, 1fr)); margin-top: 20px; color: var(--faint) }
.tiles b { display: block; font-size: 26px; color: var(--ink) }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)) }
svg { display: block; margin-top: 8px }
svg text { fill: var(--faint); font-size: 11px }
polyline { fill: none; stroke-width: 1.8; stroke-linejoin: round }
.grid { stroke: var(--line) }
.pair { display: flex; flex-wrap: wrap; gap: 0 14px }
.pair section { display: flex; flex: 1 1 auto; flex-direction: column; min-width: 0 }
.pair .card { flex: 1 }
table { border-collapse: collapse }
th { color: var(--faint); font-weight: 500 }
.classes { width: 100%; text-align: right; white-space: nowrap }
.classes td, .classes th { padding: 6px 8px }
.classes td { border-top: 1px solid var(--line) }
.classes tr > :first-child { text-align: left }
.bar { width: 100px }
.bar div { height: 8px; border-radius: 4px; background: #2f6fde }
.confusion { margin: auto; font-size: 12px }
.confusion th { padding: 0 8px; text-align: right; white-space: nowrap }
.confusion tr:first-child th { padding: 0 0 6px; text-align: center; vertical-align: bottom }
.confusion span { display: inline-block; writing-mode: vertical-rl; rotate: 180deg }
.confusion td { min-width: 30px; height: 26px; border: 1px solid var(--line); text-align: center }
.case { grid-template-columns: repeat(4, 1fr); gap: 8px; color: var(--faint); font-size: 12px }
.case figcaption { grid-column: 1 / -1; font-size: 14px }
.case img { display: block; width: 100%; margin-bottom: 3px; border-radius: 6px; outline: 1px solid var(--line) }
)";

}  // namespace dyseg
