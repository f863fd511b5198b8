// The square [-3, 3]^2 without its upper right quarter, in triangles.
SetFactory("OpenCASCADE");
Rectangle(1) = {-3, -3, 0, 6, 6};
Rectangle(2) = {0, 0, 0, 3, 3};
BooleanDifference(3) = {Surface{1}; Delete;}{Surface{2}; Delete;};
Physical Surface("domain") = {3};
Mesh.MeshSizeMax = 0.35;
