// The ball of radius 3, in curved tetrahedra.
SetFactory("OpenCASCADE");
Sphere(1) = {0, 0, 0, 3};
Physical Volume("domain") = {1};
Mesh.MeshSizeMin = 0.8;
Mesh.MeshSizeMax = 0.8;
Mesh.ElementOrder = 2;
