// Heavily inlined C++: templates, lambdas, a local class, and a function that the linker discards.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

int discarded(std::vector<long> &values)
{
	std::stable_sort(values.begin(), values.end());
	return values.size();
}

namespace
{
struct Entry {
	std::string word;
	int count;
};
} // namespace

int main(int argc, char **argv)
{
	struct Tally {
		std::map<std::string, int> counts;
		__attribute__((noinline)) void add(const char *word)
		{
			counts[word]++;
		}
	} tally;
	std::vector<Entry> entries;

	for (int i = 0; i < argc; i++)
		tally.add(argv[i]);
	for (auto &pair : tally.counts)
		entries.push_back({pair.first, pair.second});
	std::sort(entries.begin(), entries.end(),
		  [](const Entry &a, const Entry &b) { return a.count > b.count; });
	return entries.empty();
}
