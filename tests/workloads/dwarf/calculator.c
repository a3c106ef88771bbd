/*
 * A program with much for an optimiser to do: it parses expressions into trees, folds them, keeps
 * the results in a hash table and sorts them. It is freestanding, so that any target can build it.
 */
enum kind {
	NUMBER,
	NAME,
	ADD,
	SUBTRACT,
	MULTIPLY,
	NEGATE
};

struct node {
	enum kind kind : 4;
	unsigned depth : 5;
	long value;
	struct node *left, *right;
};

struct parser {
	const char *text;
	int position;
	short errors;
	unsigned char nesting;
};

struct slot {
	unsigned key;
	long value;
};

struct bounds {
	long low, high;
};

static struct node pool[256];
static int pool_used;
static struct slot table[16];
volatile long sink;
long variables[26] = {3, -4, 5, 1000};

static inline int peek(const struct parser *parser)
{
	return parser->text[parser->position];
}

static inline int accept(struct parser *parser, int wanted)
{
	int found = peek(parser);

	if (found != wanted)
		return 0;
	parser->position++;
	return 1;
}

static inline unsigned depth_of(const struct node *node)
{
	return node ? node->depth : 0;
}

static struct node *make(enum kind kind, long value, struct node *left, struct node *right)
{
	struct node *node = &pool[pool_used++];
	unsigned left_depth = depth_of(left);
	unsigned right_depth = depth_of(right);

	node->kind = kind;
	node->depth = 1 + (left_depth > right_depth ? left_depth : right_depth);
	node->value = value;
	node->left = left;
	node->right = right;
	return node;
}

static struct node *parse_sum(struct parser *parser);

static long parse_number(struct parser *parser)
{
	long number = 0;
	int digit;

	while ((digit = peek(parser) - '0') >= 0 && digit <= 9) {
		number = number * 10 + digit;
		parser->position++;
	}
	return number;
}

static struct node *parse_term(struct parser *parser)
{
	int first = peek(parser);

	if (accept(parser, '-'))
		return make(NEGATE, 0, parse_term(parser), 0);
	if (accept(parser, '(')) {
		parser->nesting++;
		struct node *inner = parse_sum(parser);

		parser->nesting--;
		if (!accept(parser, ')'))
			parser->errors++;
		return inner;
	}
	if (first >= 'a' && first <= 'z') {
		parser->position++;
		return make(NAME, first - 'a', 0, 0);
	}
	return make(NUMBER, parse_number(parser), 0, 0);
}

static struct node *parse_product(struct parser *parser)
{
	struct node *product = parse_term(parser);

	while (accept(parser, '*')) {
		struct node *factor = parse_term(parser);

		product = make(MULTIPLY, 0, product, factor);
	}
	return product;
}

static struct node *parse_sum(struct parser *parser)
{
	struct node *sum = parse_product(parser);

	for (;;) {
		enum kind kind = peek(parser) == '+' ? ADD : SUBTRACT;

		if (!accept(parser, '+') && !accept(parser, '-'))
			return sum;
		struct node *term = parse_product(parser);

		sum = make(kind, 0, sum, term);
	}
}

__attribute__((noinline)) long evaluate(const struct node *node)
{
	if (node->kind == NUMBER)
		return node->value;
	if (node->kind == NAME)
		return variables[node->value];

	long left = evaluate(node->left);

	if (node->kind == NEGATE)
		return -left;

	long right = evaluate(node->right);

	sink = left;
	if (node->kind == MULTIPLY)
		return left * right;
	return node->kind == ADD ? left + right : left - right;
}

static unsigned hash(const char *text)
{
	unsigned state = 2166136261U;

	for (int i = 0; text[i]; i++) {
		unsigned char byte = text[i];

		state = (state ^ byte) * 16777619U;
	}
	return state;
}

__attribute__((noinline)) int remember(const char *text, long value)
{
	unsigned key = hash(text);
	unsigned index = key % 16;
	int collisions = 0;

	while (table[index].key) {
		index = (index + 1) % 16;
		collisions++;
	}
	table[index].key = key;
	table[index].value = value;
	return collisions;
}

static inline void exchange(long *a, long *b)
{
	long kept = *a;

	*a = *b;
	*b = kept;
}

__attribute__((noinline)) void sort(long *values, int count)
{
	for (int i = 1; i < count; i++) {
		int j = i;

		while (j > 0 && values[j - 1] > values[j]) {
			exchange(&values[j - 1], &values[j]);
			j--;
		}
	}
}

__attribute__((noinline)) long clamp(struct bounds bounds, long value, signed char bias,
				     short scale, int fifth, int sixth, int seventh)
{
	long scaled = value * scale + bias;

	sink = fifth + sixth + seventh;
	if (scaled < bounds.low)
		scaled = bounds.low;
	if (scaled > bounds.high)
		scaled = bounds.high;
	sink = scaled;
	return scaled;
}

static const char *const inputs[] = {"1+2*3",	"(a+b)*-c", "d*d-(12+a)", "-(-(7))",
				     "(1+(2*b", "40-a-b-c", "c*(a+19)*2"};

int main(void)
{
	enum {
		COUNT = sizeof(inputs) / sizeof(*inputs)
	};
	struct bounds bounds = {-50, 500};
	long results[COUNT];
	long total = 0;

	for (int i = 0; i < COUNT; i++) {
		struct parser parser = {inputs[i], 0, 0, 0};
		struct node *tree = parse_sum(&parser);
		long value = evaluate(tree);

		total += remember(inputs[i], value);
		results[i] = clamp(bounds, value, -i, i + 2, i, 2 * i, -3 * i);
	}
	sort(results, COUNT);
	sink = total;
	return results[0] > results[COUNT - 1];
}
