// Plays stimulus.txt into {{ name }}_axis, logs the scores in results.txt, and checks them against
// expected.txt. The README gives the three formats. C simulation has no clock, so nothing stalls or resets.
#include <fstream>
#include <iostream>
#include <string>

#include "../rtl/{{ name }}.h"

namespace {

// The files give a beat's last byte first.
template <class Beat> Beat beat_of(const std::string &digits, bool last) {
    Beat beat = {};
    unsigned char *bytes = reinterpret_cast<unsigned char *>(&beat.data);
    for (size_t at = 0; at < sizeof beat.data; at++)
        bytes[at] = std::stoi(digits.substr(digits.size() - 2 * at - 2, 2), nullptr, 16);
    beat.last = last;
    return beat;
}

std::string line_of(const score_beat &beat) {
    const unsigned char *bytes = reinterpret_cast<const unsigned char *>(&beat.data);
    std::string line = beat.last ? "l " : "d ";
    for (size_t at = sizeof beat.data; at--;)
        line += {"0123456789abcdef"[bytes[at] >> 4], "0123456789abcdef"[bytes[at] & 15]};
    return line;
}

}  // namespace

int main() {
    std::ifstream stimulus("stimulus.txt"), expected("expected.txt");
    std::ofstream results("results.txt");
    hls::stream<row_beat> rows;
    hls::stream<model_beat> model;
    hls::stream<score_beat> scores;
    std::string command, digits, wanted;
    int n_received = 0, n_wrong = 0;

    while (stimulus >> command >> digits) {
        if (command == "d" || command == "l") rows.write(beat_of<row_beat>(digits, command == "l"));
        if (command == "m" || command == "e") model.write(beat_of<model_beat>(digits, command == "e"));
        if (command != "w" && command != "e" && command != "l") continue;

        while (!rows.empty() || !model.empty()) {
            const size_t n_waiting = rows.size() + model.size();
            {{ name }}_axis(rows, scores{{ ", model" if is_loaded }});
            if (rows.size() + model.size() == n_waiting) {
                results << "error the design is stuck\n";
                std::cout << "FAIL: the design is stuck\n";
                return 1;
            }
        }
        for (; !scores.empty(); n_received++) {
            const std::string line = line_of(scores.read());
            results << "out 0 " << line << '\n';
            n_wrong += !(expected >> command >> wanted) || line != command + ' ' + wanted;
        }
    }
    n_wrong += bool(expected >> wanted);
    std::cout << (n_wrong ? "FAIL: " : "PASS: ") << n_received << " beats, " << n_wrong << " wrong\n";
    return n_wrong != 0;
}
