resource "proxmox_sdn_fabric_node_openfabric" "pve1" {
  fabric_id       = "mesh"
  node_id         = "pve1"
  ip              = "10.20.0.1"
  interface_names = ["eno2"]
}
