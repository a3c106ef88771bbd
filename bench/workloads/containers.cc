// Optimised C++ in which most frames are inlined. usage: containers SECONDS
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <regex>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

namespace text
{
using Words = std::vector<std::string>;

Words invent(std::mt19937 &random, size_t count)
{
	Words words(count);

	for (auto &word : words)
		std::generate_n(std::back_inserter(word), 3 + random() % 20,
				[&] { return 'a' + random() % 6; });
	return words;
}

size_t count_distinct(const Words &words)
{
	std::unordered_map<std::string, int> hashed;
	std::map<std::string, std::vector<int>> ordered;

	for (const auto &word : words)
		ordered[word.substr(0, 5)].push_back(++hashed[word]);
	return hashed.size() + ordered.size();
}

size_t count_matches(const Words &words)
{
	static const std::regex pattern("(ab|cd)+[a-f]*e");

	return std::count_if(
		words.begin(), words.begin() + words.size() / 8,
		[](const std::string &word) { return std::regex_search(word, pattern); });
}

size_t join_sorted(Words words)
{
	std::ostringstream joined;

	std::sort(words.begin(), words.end());
	std::stable_sort(words.begin(), words.end(),
			 [](const auto &a, const auto &b) { return a.size() < b.size(); });
	for (const auto &word : words)
		joined << word << ' ' << word.size() << '\n';
	return joined.str().size();
}
} // namespace text

int main(int argc, char **argv)
{
	const std::function<size_t(const text::Words &)> steps[] = {
		text::count_distinct, text::count_matches, text::join_sorted};
	double seconds = argc > 1 ? std::atof(argv[1]) : 1;
	std::mt19937 random(1);
	size_t total = 0;

	while (std::clock() < seconds * CLOCKS_PER_SEC) {
		auto words = std::make_shared<text::Words>(text::invent(random, 5000));

		for (const auto &step : steps)
			total += step(*words);
	}
	std::printf("%zu\n", total);
}
