"""The graph as HLS C++, which has no stages: the tool places its own registers."""

from quickwood.fpga.unrolled.graph import Node
from quickwood.fpga.unrolled.printer import Printer, indented, wrapped


class Hls(Printer):
    number = "ap_uint<{bits}>({value})"
    word = "0x{value:x}u"
    choice = "({} ?", " :", ")"
    addition = "{} + {}"

    def sources(self) -> dict[str, str]:
        tables = []
        for node, values in self.tables:
            tables.append(f"const {_type(node)} table_{node.name}[{len(values)}] = {{")
            tables.append(wrapped([str(value) for value in values], 16) + "};")
        body = [
            f"const word_t {port.name} = x[{column}];{self.comment_on(port)}" for port, column in self.columns
        ]
        body += [
            f"const {_type(node)} {node.name} = {self.expression(node)};{self.comment_on(node)}"
            for node in self.graph.computed
        ]
        body += [f"score[{output}] = {node.name};" for output, node in enumerate(self.graph.outputs)]
        header = {f"{self.hardware.name}.h": self.hardware.render("header.h")}
        return header | self.rendered("axis.cpp", tables="\n".join(tables), body=indented(body))

    def signal(self, node: Node, stage: int) -> str:
        return node.name

    def look_up(self, node: Node, codes: dict[str, int]) -> str:
        parts, below = [], sum(codes.values())
        for name, bits in codes.items():
            below -= bits
            parts.append(f"{name}.to_uint()" + f" << {below}" * bool(below))
        return f"table_{node.name}[{' | '.join(parts)}]"


def _type(node: Node) -> str:
    return "bool" if node.high is None else f"ap_uint<{node.bits}>"
