// The ring between radii 1 and 3, in curved triangles.
SetFactory("OpenCASCADE");
Disk(1) = {0, 0, 0, 3};
Disk(2) = {0, 0, 0, 1};
BooleanDifference(3) = {Surface{1}; Delete;}{Surface{2}; Delete;};
Physical Surface("domain") = {3};
Mesh.MeshSizeMax = 0.35;
Mesh.ElementOrder = 2;
