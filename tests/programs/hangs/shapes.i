%module shapes
%inline %{
struct Ring {
    double *points;
    Ring() { points = new double(); }
    double area() const { return *points; }
};
struct Polygon {
    Polygon() { own = new Ring; }
    Ring *ring() { return own; }
    ~Polygon() { own->points = nullptr; }

private:
    Ring *own;
};
%}
