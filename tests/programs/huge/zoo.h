// Classes whose definitions g++ describes in other units than the one that uses them.
namespace zoo {

struct Animal {
    virtual ~Animal();
    int pairs();
    int legs = 4;
};

struct Keeper;

Animal* adopt();
Keeper* hire();

}  // namespace zoo
