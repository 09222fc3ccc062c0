extern "C" int probe(int* out);

int main() { return probe(nullptr) != 42; }
